import AppKinetics
import KineticsBroker
import KineticsProtocol
import KineticsSystem

/// A private broker inside the test's own process, whose apps need no registration, access key or password.
///
/// ```swift
/// try await TestBroker.run { broker in
///     let server = try await broker.app("com.example.server")
///     try await server.provide("com.example.greetings") { _ in Reply(params: "Hello") }
///     let client = try await broker.app("com.example.client")
///     let reply = try await client.call("com.example.server", service: "com.example.greetings", method: "greet")
///     XCTAssertEqual(reply.params, "Hello")
/// }
/// ```
///
/// Sockets, keys and containers are the real ones, in a temporary folder.
public final class TestBroker: Sendable {
    /// The broker's folder, for `APPKINETICS_HOME`.
    public let home: String

    private let place: Home
    private let broker: Guarded<Broker?> = Guarded(nil)
    private let agent: Guarded<Agent?> = Guarded(nil)
    private let apps: Guarded<[Application]> = Guarded([])

    /// Starts a broker. Call ``stop()`` when done, or use ``run(isolation:_:)``.
    public init() async throws {
        home = try Files.makeTemporaryFolder(prefix: "appkinetics-test-")
        place = try Home(root: home)
        do {
            try await start()
            let started = try await Agent(home: place)
            agent.withLock { $0 = started }
        } catch {
            await stop()
            throw error
        }
    }

    /// Runs `body` with a broker, and removes everything afterwards.
    public static func run<Result>(
        isolation: isolated (any Actor)? = #isolation, _ body: (TestBroker) async throws -> Result
    ) async throws -> Result {
        let broker = try await TestBroker()
        do {
            let result = try await body(broker)
            await broker.stop()
            return result
        } catch {
            await broker.stop()
            throw error
        }
    }

    /// Registers, activates and authorizes an app. Asking again gives another instance with the same container.
    ///
    /// - Parameters:
    ///   - bundleID: The app's address.
    ///   - services: What discovery should say that it provides, each as `SERVICE` or `SERVICE@VERSION`.
    /// - Returns: The app, which is closed when the broker stops.
    /// - Throws: `invalidArgument` for a malformed ID or version.
    public func app(_ bundleID: String, provides services: [String]? = nil) async throws -> Application {
        let link = try await BrokerLink.administer(place, on: EventLoop.shared())
        defer { link.close() }
        try await link.request(
            RegisterApp(bundleID: bundleID, services: services?.map { try ServiceRequirement($0).key(or: .initial) }))
        var authorizer = Authorizer(bundleID: bundleID, home: place)
        authorizer.viaAdminSocket = true
        let app = try await authorizer.run()
        apps.withLock { $0.append(app) }
        return app
    }

    /// Replaces the broker with a new one, as an upgrade would. Apps and their calls carry on.
    public func restart() async throws {
        await stopBroker()
        try await start()
    }

    /// Closes the apps, stops the broker, and removes its folder.
    public func stop() async {
        for app in apps.value { await app.close(gracePeriod: .zero) }
        apps.withLock { $0 = [] }
        agent.withLock { $0.take() }?.close()
        await stopBroker()
        try? place.removeVolatileFiles()
        try? Files.remove(home)
    }

    private func start() async throws {
        let started = try await Workers.run { [place] _ in
            var configuration = Broker.Configuration(home: place)
            configuration.isDevelopment = true
            return try Broker(configuration, on: EventLoop.shared())
        }
        broker.withLock { $0 = started }
    }

    private func stopBroker() async {
        guard let running = broker.withLock({ $0.take() }) else { return }
        try? await Workers.run { _ in running.stop() }
    }
}
