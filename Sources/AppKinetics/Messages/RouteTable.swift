import KineticsCatalog
import KineticsProtocol

/// A route that has been checked, with what its definition says of it.
final class KnownRoute: Sendable {
    let route: Route
    /// Nil where the service has no definition, and anything passes.
    let method: ServiceDefinition.Method?
    let isForeground: Bool

    init(_ route: Route, definitions: DefinitionLibrary) throws {
        self.route = route
        isForeground = ForegroundService.includes(route.service.id)
        method = try definitions[route.service]?.method(named: route.method)
    }

    var purpose: ChannelPurpose { isForeground ? .foreground : .service }
}

/// The service definitions that are in force, and the routes that have been checked against them.
final class RouteTable {
    private struct Name: Hashable {
        let service: String
        let version: String
        let method: String
    }

    private static let mostRemembered: Int = 256

    private(set) var definitions: DefinitionLibrary = DefinitionLibrary()
    /// Changes with the definitions, so that a route which is kept elsewhere can be known for stale.
    private(set) var revision: Int = 0
    private var routes: [Name: KnownRoute] = [:]
    /// Most calls repeat the last one, and comparing is cheaper than hashing.
    private var last: (name: Name, route: KnownRoute)?

    func route(service: String, version: String, method: String) throws -> KnownRoute {
        let name = Name(service: service, version: version, method: method)
        if let last, last.name == name { return last.route }
        let route =
            try routes[name]
            ?? KnownRoute(Route(service: service, version: version, method: method), definitions: definitions)
        if routes.count >= Self.mostRemembered { routes = [:] }
        routes[name] = route
        last = (name, route)
        return route
    }

    func apply(_ change: SessionChange) {
        guard case .definitions(let library) = change else { return }
        definitions = library
        revision += 1
        routes = [:]
        last = nil
    }
}
