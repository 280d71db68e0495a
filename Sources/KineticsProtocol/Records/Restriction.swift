import KineticsModel

/// What becomes of some requests between one consumer and one provider. What it leaves out matches anything.
package struct Restriction: Codable, Sendable {
    /// The mark of a request that may pass.
    package static let passes: UInt8 = 0
    /// The mark of a request that lacks only the person's consent. Any other is the number of an error.
    package static let needsConsent: UInt8 = 99

    /// An ID, or the start of one followed by `*`.
    package let service: String
    package let version: Version?
    package let methods: [String]?
    /// The mark that such a request gets.
    package let code: UInt8

    package init(service: String, version: Version? = nil, methods: [String]? = nil, mark: UInt8) {
        self.service = service
        self.version = version
        self.methods = methods
        code = mark
    }

    package func covers(_ route: Route) -> Bool {
        let id = route.service.id
        let isService = service.hasSuffix("*") ? id.hasPrefix(service.dropLast()) : id == service
        let isVersion = version == nil || version == route.service.version
        return isService && isVersion && methods?.contains(route.method) != false
    }
}

extension [Restriction] {
    /// That of the first that covers the route. A request that none covers passes.
    package func mark(for route: Route) -> UInt8 { first { $0.covers(route) }?.code ?? Restriction.passes }
}

extension AppKineticsError {
    /// What a frame carries in place of this refusal.
    package var mark: UInt8 { needsConsent ? Restriction.needsConsent : UInt8(clamping: code.rawValue) }
}
