/// The requests that reach any app, whether or not it provides a service.
package enum ForegroundService {
    package static let frontRequest: (service: String, method: String) = ("com.good.gd.icc", "FRONT_REQ")
    package static let raise: (service: String, method: String) = ("org.appkinetics.foreground", "raise")
    package static let openURL: (service: String, method: String) = ("org.appkinetics.url", "open")

    package static let all: [String] = [frontRequest.service, raise.service, openURL.service]

    package static func includes(_ service: String) -> Bool { all.contains(service) }

    package static func raisesReceiver(_ service: String) -> Bool {
        service == raise.service || service == openURL.service
    }
}
