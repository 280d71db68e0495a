import KineticsModel

/// Requests that policy refuses between one consumer and one provider. What it leaves out matches anything.
package struct Restriction: Codable, Sendable {
    /// An ID, or the start of one followed by `*`.
    package let service: String
    package let version: Version?
    package let methods: [String]?
    /// The number of the error that such a request gets.
    package let code: UInt8

    package init(service: String, version: Version?, methods: [String]?, code: AppKineticsError.Code) {
        self.service = service
        self.version = version
        self.methods = methods
        self.code = UInt8(code.rawValue)
    }

    func covers(_ route: Route) -> Bool {
        let id = route.service.id
        let isService = service.hasSuffix("*") ? id.hasPrefix(service.dropLast()) : id == service
        let isVersion = version == nil || version == route.service.version
        return isService && isVersion && methods?.contains(route.method) != false
    }
}

extension [Restriction] {
    /// The code of the first that covers the route, or zero where the request may pass.
    package func mark(for route: Route) -> UInt8 { first { $0.covers(route) }?.code ?? 0 }
}
