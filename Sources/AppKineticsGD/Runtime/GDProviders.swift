import AppKinetics

/// Whether an app or a server provides a service.
public enum GDServiceType: Int, Sendable { case application, server }

/// A provider, as discovery gives it.
public final class GDServiceProvider: NSObject, Sendable {
    /// The entitlement's ID.
    public let identifier: String
    /// The entitlement's version.
    public let version: String
    /// Its name for people.
    public let name: String
    /// An app's bundle ID, which requests are sent to. Nil for a server.
    public let address: String?
    /// The absolute path of an app's icon, or the icon's name in the desktop's theme.
    public let icon: String?
    /// It is never true, since no icon has to be fetched.
    public let iconPending: Bool = false
    /// A server provider's servers, best first.
    public let serverCluster: [GDAppServer]
    /// All that it provides.
    public let services: [GDServiceDetail]

    init(_ app: ServiceProvider) {
        identifier = app.entitlementID
        version = app.entitlementVersion
        name = app.name
        address = app.address
        icon = app.icon
        serverCluster = []
        services = app.services.map { GDServiceDetail($0, type: .application) }
    }

    init(_ server: ServerProvider) {
        identifier = server.entitlementID
        version = server.entitlementVersion
        name = server.name
        address = nil
        icon = nil
        serverCluster = server.servers.map(GDAppServer.init)
        services = server.services.map { GDServiceDetail($0, type: .server) }
    }
}

/// One version of a service.
public final class GDServiceDetail: NSObject, Sendable {
    /// The service's ID.
    public let identifier: String
    /// Its version.
    public let version: String
    /// What provides it.
    public let serviceType: GDServiceType

    init(_ service: ProvidedService, type: GDServiceType) {
        identifier = service.id
        version = service.version
        serviceType = type
    }
}

/// One server of a cluster.
public final class GDAppServer: NSObject, Sendable {
    /// Its host name or address.
    public let server: String
    /// Its port.
    public let port: NSNumber
    /// 1 is best.
    public let priority: NSNumber

    init(_ source: AppServer) {
        server = source.server
        port = NSNumber(value: source.port)
        priority = NSNumber(value: source.priority)
    }
}

/// The app that asks for the password.
public final class GDAuthDelegateInfo: NSObject, Sendable {
    /// False where the built-in agent asks.
    public let isAuthenticationDelegated: Bool
    /// Its name for people.
    public let name: String?
    /// Its bundle ID.
    public let address: String?
    /// Its entitlement ID.
    public let applicationId: String?

    init(_ app: ServiceProvider?) {
        isAuthenticationDelegated = app != nil
        name = app?.name
        address = app?.address
        applicationId = app?.entitlementID
    }
}

/// A version of one to four numbers, in which trailing zeros do not count.
public final class GDVersion: NSObject, Comparable, Sendable {
    private let version: Version

    /// Nil where the text is not a version.
    public init?(string: String) {
        guard let parsed = try? Version(string) else { return nil }
        version = parsed
    }

    /// Nil where the numbers are not a version.
    public convenience init?(array: [Int]) { self.init(string: array.map(String.init).joined(separator: ".")) }

    /// The version as it was spelled.
    public var stringValue: String { version.description }
    public override var description: String { stringValue }
    public override var hash: Int { version.hashValue }
    public override func isEqual(_ object: Any?) -> Bool { (object as? GDVersion)?.version == version }
    public static func < (left: GDVersion, right: GDVersion) -> Bool { left.version < right.version }

    /// The order of the two, for code that does not use the operators.
    public func compare(_ other: GDVersion) -> ComparisonResult {
        if self == other { return .orderedSame }
        return self < other ? .orderedAscending : .orderedDescending
    }
}
