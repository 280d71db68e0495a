import Glibc
import KineticsContainer
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The broker of one home. It takes the home over, has `BrokerParts` put together, and stops them.
package final class Broker: Sendable {
    package struct Configuration: Sendable {
        package var home: Home
        /// Apps activate themselves and need no password.
        package var isDevelopment: Bool = false
        /// The `appkinetics` program, which the agent and script apps run in.
        package var commandLine: String?
        /// Where packages install app files, the best first.
        package var dropInFolders: [String] = []
        /// The soft limit on descriptors that launched apps get.
        package var descriptorLimitForApps: Int?
        /// Sockets that systemd listens on already.
        package var inheritedListeners: [(path: String, socket: Descriptor)] = []
        /// Asks the owner to replace this broker with a new one.
        package var reload: (@Sendable () -> Void)?
        /// Called on the loop, once clients are being answered.
        package var onServing: @Sendable () -> Void = {}
        /// Gets one printable line at a time, on a thread that it may block.
        package var log: @Sendable (String) -> Void = { _ in }

        package init(home: Home) { self.home = home }
    }

    private let instanceLocks: Guarded<[Descriptor]>
    private let database: Database
    private let audit: AuditLog
    private let parts: LoopBound<BrokerParts>

    /// Takes over the home and starts listening. It blocks, as `stop` does.
    package init(_ configuration: Configuration, on loop: EventLoop) throws {
        let home = configuration.home
        if configuration.isDevelopment, home.root == nil { throw Database.developmentOnRealHome }
        let instanceLocks = try [home.data, home.run].map(Self.claim)
        if let place = try Restoration(home: home).finish() {
            configuration.log(
                "An interrupted restore is in \(place.quoted), since the home has gained data of its own.")
        }
        // A half-stored keyring would outlast a change of its password.
        try? Files.removeTemporaries(in: Files.openFolder(home.data))
        let keyrings = KeyringStore(home: home)
        let database = try Database(
            home: home, disk: Disk(), isDevelopment: configuration.isDevelopment, hasKeyring: keyrings.exists)
        let audit = AuditLog(database: database, log: configuration.log)
        let parts = try loop.withLock {
            let parts = BrokerParts()
            do {
                try parts.assemble(configuration, database: database, keyrings: keyrings, audit: audit, on: loop)
            } catch {
                // The process may outlive a failed start, so that must leave no lock, timer or watch behind.
                parts.stop()
                audit.finish()
                throw error
            }
            return LoopBound(parts, on: loop)
        }
        self.instanceLocks = Guarded(instanceLocks)
        self.database = database
        self.audit = audit
        self.parts = parts
    }

    /// Stops without ending any channel, so that apps resume them with the next broker.
    package func stop(isExiting: Bool = false) {
        parts.withLock { $0.stop() }
        database.disk.stop(isExiting: isExiting)
        audit.finish()
        database.close()
        // A deletion may still be running, and the exit ends that and frees the home at the same moment.
        if !isExiting { instanceLocks.withLock { $0 = [] } }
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
