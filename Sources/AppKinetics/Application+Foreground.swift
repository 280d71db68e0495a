import KineticsCatalog
import KineticsWire

/// The requests that reach any app, whether or not it provides a service.
package enum ForegroundService {
    package static let frontRequest: (service: String, method: String) = ("com.good.gd.icc", "FRONT_REQ")
    package static let openURL: (service: String, method: String) = ("org.appkinetics.url", "open")

    static func includes(_ service: String) -> Bool { service == frontRequest.service || service == openURL.service }
}

extension Application {
    /// Asks another app to come to the front, launching it if need be. It gets a ``Event/Kind/foregroundRequested`` event.
    ///
    /// This is also the front request, by which a provider gives the screen back to its consumer.
    public func bringToFront(_ address: String, activationToken: String? = nil) async throws {
        let front = ForegroundService.frontRequest
        try await send(
            address, service: front.service, method: front.method,
            foreground: activationToken.map(Foreground.receiver) ?? .receiver)
    }

    /// Delivers a URL to the app that owns its scheme, launching it if need be. It gets an ``Event/Kind/openURL`` event.
    public func open(_ url: String, activationToken: String? = nil) async throws {
        let open = ForegroundService.openURL
        try await send(
            URLScheme.of(url: url) + ":", service: open.service, method: open.method, params: ["url": .string(url)],
            foreground: activationToken.map(Foreground.receiver) ?? .receiver)
    }
}
