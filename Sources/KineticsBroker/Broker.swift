import Glibc
import KineticsContainer
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The broker of one home. All its state belongs to one event loop, and is used under that loop's lock.
package final class Broker: @unchecked Sendable {
    package struct Configuration: Sendable {
        package var home: Home
        /// Apps activate themselves and need no password.
        package var isDevelopment: Bool = false
        /// The `appkinetics` program, which the agent and script apps run in.
        package var commandLine: String?
        /// The soft limit on descriptors that launched apps get.
        package var descriptorLimitForApps: Int?
        /// Sockets that systemd listens on already.
        package var inheritedListeners: [(path: String, socket: Descriptor)] = []
        /// Asks the owner to replace this broker with a new one.
        package var reload: (@Sendable () -> Void)?
        /// Gets one printable line at a time, on a thread that it may block.
        package var log: @Sendable (String) -> Void = { _ in }

        package init(home: Home) { self.home = home }
    }

    let configuration: Configuration
    let loop: EventLoop
    let volatileFolder: String
    let registry: Registry
    let keyrings: KeyringStore
    let audit: AuditLog
    let monitor: Monitor
    let policies: PolicyKeeper
    let catalog: Catalog
    let clients: Clients = Clients()
    private(set) lazy var router: Router = Router(broker: self)
    private(set) lazy var launcher: Launcher = Launcher(broker: self)
    private(set) lazy var delegation: Delegation = Delegation(broker: self)
    private(set) lazy var operations: Operations = Operations(broker: self)
    // Set by the initializer. They need the rest of the broker, so they cannot be constants.
    private(set) var lock: LockKeeper!
    private(set) var maintenance: Maintenance!
    private var listeners: [Listener] = []
    private var instanceLocks: [Descriptor]
    private var isApplyingChange: Bool = false

    var home: Home { configuration.home }

    /// Takes over the home and starts listening.
    package init(_ configuration: Configuration, on loop: EventLoop) throws {
        let home = configuration.home
        if configuration.isDevelopment, home.root == nil { throw Registry.developmentOnRealHome }
        (self.configuration, self.loop) = (configuration, loop)
        instanceLocks = try [home.data, home.run].map(Self.claim)
        if let place = try Restoration(home: home).finish() {
            configuration.log(
                "An interrupted restore is in \(place.quoted), since the home has gained data of its own.")
        }
        // A half-stored keyring would outlast a change of its password.
        try? Files.removeTemporaries(in: Files.openFolder(home.data))
        monitor = Monitor(loop: loop)
        keyrings = KeyringStore(home: home)
        registry = try Registry(
            home: home, isDevelopment: configuration.isDevelopment, hasKeyring: keyrings.exists)
        policies = try PolicyKeeper(registry: registry, isDevelopment: configuration.isDevelopment)
        catalog = try Catalog(registry: registry, policies: policies)
        volatileFolder = try home.volatileFolder()
        audit = AuditLog(registry: registry, log: configuration.log)
        // The process may outlive a failed start, so that must leave no lock, timer or watch behind.
        var hasStarted = false
        defer { if !hasStarted { stop() } }
        // The containers may lie on a disk that is mounted later.
        if (try? Files.checkLeadsSomewhere(home.containers)) != nil { try Files.makePrivateFolder(home.containers) }
        keyrings.mendCopies(log: audit.note)
        try loop.withLock {
            lock = try LockKeeper(broker: self)
            maintenance = try Maintenance(broker: self)
            maintenance.resume()
            policies.followManagedFile(on: loop, audit: audit) { [unowned self] in stateChanged() }
            stateChanged()
            launcher.awaitReturningProcesses()
            if let stray = configuration.inheritedListeners.first(where: {
                !Listener.isSame($0.path, as: home.appSocket) && !Listener.isSame($0.path, as: home.adminSocket)
            }) {
                throw AppKineticsError(
                    .invalidArgument,
                    "systemd passed the socket \(stray.path.quoted), but this home's sockets are in \(home.run.quoted). Make appkinetics.socket agree with the service."
                )
            }
            for isAdmin in [false, true] { listeners.append(try Listener(isAdmin: isAdmin, broker: self)) }
        }
        hasStarted = true
    }

    /// Stops without ending any channel, so that apps resume them with the next broker.
    package func stop() {
        loop.withLock {
            for listener in listeners { listener.stop() }
            launcher.stop()
            policies.stop()
            lock?.stop()
            router.stop()
            for connection in clients.all { monitor.remove(connection) }
            clients.closeAll()
            listeners = []
        }
        audit.finish()
        registry.close()
        loop.withLock { instanceLocks = [] }
    }

    /// Brings everything that depends on the registry or the lock up to date.
    func stateChanged() {
        // Disconnecting an app is itself a change, and the rest of this pass covers it.
        guard !isApplyingChange else { return }
        isApplyingChange = true
        defer { isApplyingChange = false }
        catalog.forgetRevisions()
        disconnectUnworthy()
        lock.review()
        delegation.review()
        for connection in clients.all { connection.sendState() }
        router.reconsider()
    }

    /// The lock dies with the process, so a killed broker leaves nothing to clean up.
    private static func claim(_ path: String) throws -> Descriptor {
        try Files.makePrivateFolder(path)
        let folder = try Files.openFolder(path)
        // A broker that was killed a moment ago may still be exiting.
        for _ in 0..<25 {
            if try folder.lock(wait: false) { return folder }
            usleep(10_000)
        }
        throw AppKineticsError(
            .notAllowed, "Another broker is already running for \(path.quoted). See it with: appkinetics status")
    }
}
