/// One version of a service that a provider offers.
public struct ProvidedService: Codable, Hashable, Sendable {
    /// The service's ID.
    public let id: String
    /// Its version, as registered.
    public let version: String

    package init(_ key: ServiceKey) {
        id = key.id
        version = key.version.description
    }

    package var key: ServiceKey? { try? ServiceKey(id: id, version: Version(version)) }
}

/// An app that can be called.
public struct ServiceProvider: Codable, Hashable, Sendable {
    /// Its bundle ID, for `call` and `send`.
    public let address: String
    /// Its name for people.
    public let name: String
    /// The ID of its entitlement.
    public let entitlementID: String
    /// The version of its entitlement.
    public let entitlementVersion: String
    /// All that it provides.
    public let services: [ProvidedService]
    /// Whether the user has chosen it for the service that was asked about.
    public let isDefault: Bool
    /// The absolute path of its icon, or the icon's name in the desktop's theme.
    public let icon: String?

    package init(
        address: String, name: String, entitlementID: String, entitlementVersion: String, services: [ProvidedService],
        isDefault: Bool, icon: String? = nil
    ) {
        self.address = address
        self.name = name
        self.entitlementID = entitlementID
        self.entitlementVersion = entitlementVersion
        self.services = services
        self.isDefault = isDefault
        self.icon = icon
    }
}

/// A cluster of servers that provides a service. The app connects to it by its own means.
public struct ServerProvider: Codable, Hashable, Sendable {
    /// The ID of its entitlement.
    public let entitlementID: String
    /// The version of its entitlement.
    public let entitlementVersion: String
    /// Its name for people.
    public let name: String
    /// All that it provides.
    public let services: [ProvidedService]
    /// The servers, best first.
    public let servers: [AppServer]

    package init(
        entitlementID: String, entitlementVersion: String, name: String, services: [ProvidedService],
        servers: [AppServer]
    ) {
        self.entitlementID = entitlementID
        self.entitlementVersion = entitlementVersion
        self.name = name
        self.services = services
        self.servers = servers
    }
}

/// One server of a cluster.
public struct AppServer: Codable, Hashable, Sendable {
    /// Its host name or address.
    public let server: String
    /// Its port.
    public let port: Int
    /// 1 is best. Choose at random among equals.
    public let priority: Int

    package init(server: String, port: Int, priority: Int) {
        self.server = server
        self.port = port
        self.priority = priority
    }
}
