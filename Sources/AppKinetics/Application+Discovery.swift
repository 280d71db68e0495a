import KineticsProtocol

extension Application {
    /// The apps that provide a service to this user, with the user's default first.
    ///
    /// ```swift
    /// guard let editor = try await app.providers(of: "com.good.gdservice.edit-file").first else { return }
    /// ```
    ///
    /// An app is listed if it is registered for the service, entitled, activated by the same user, and still installed.
    /// A ``Event/Kind/servicesUpdate`` event says when to ask again.
    ///
    /// - Parameters:
    ///   - service: The service's ID, or nil for every provider.
    ///   - version: The version, or nil for any.
    /// - Returns: The providers, which need not be running.
    /// - Throws: `invalidArgument` for a malformed ID or version.
    public func providers(of service: String?, version: String? = nil) async throws -> [ServiceProvider] {
        try await discover(service, version: version).apps
    }

    /// The server clusters that policy lists for a service, or for any if `service` is nil.
    public func serverProviders(of service: String?, version: String? = nil) async throws -> [ServerProvider] {
        try await discover(service, version: version).servers
    }

    private func discover(_ service: String?, version: String?) async throws -> Discovery {
        var wanted = service
        if let service, let version { wanted = "\(service)@\(version)" }
        return try await session.broker.request(Discover(service: wanted))
    }
}
