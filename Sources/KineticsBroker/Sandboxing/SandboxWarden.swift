import Glibc
import KineticsContainer
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Lets in only a sandbox's own processes at its socket, and ends what has more freedom than its app now has.
///
/// A process is asked to close as soon as its app's sandbox changes. Where the app has lost something, the process
/// cannot be trusted to, and gets only a grace period.
final class SandboxWarden {
    /// An app that nests its processes deeper only shuts itself out.
    private static let mostGenerations: Int = 64

    private let volatileFolder: String
    private let registry: Registry
    private let clients: Clients
    private let states: StatePublisher
    private let loop: EventLoop
    /// By app, the connections that must be gone when its grace period ends.
    private var doomed: [String: (connections: [Connection], deadline: Alarm)] = [:]

    init(volatileFolder: String, registry: Registry, clients: Clients, states: StatePublisher, on loop: EventLoop) {
        self.volatileFolder = volatileFolder
        self.registry = registry
        self.clients = clients
        self.states = states
        self.loop = loop
        registry.appChanges.subscribe(self) { $0.apply($1) }
        // The last broker may have ended within a grace period.
        for bundleID in registry.apps.sandboxed where !tooWideSandboxes(of: bundleID).isEmpty { doom([], of: bundleID) }
    }

    func stop() {
        for entry in doomed.values { entry.deadline.cancel() }
        doomed = [:]
    }

    func admit(_ connection: Connection, as bundleID: String) throws {
        let ancestors = Set(sequence(first: connection.process, next: \.parent).prefix(Self.mostGenerations))
        let running = RunningSandbox.all(of: bundleID, in: volatileFolder)
        guard let own = running.first(where: { ancestors.contains($0.root) }) else {
            throw AppKineticsError(
                .notAllowed,
                "Process \(connection.process.pid) is in no sandbox of \(bundleID).\nStart the app with: appkinetics app run \(bundleID)"
            )
        }
        connection.sandbox = bundleID
        // Only the app's program is ever started in such a sandbox.
        connection.hasTicket = true
        let present = registry.apps[bundleID]?.registration.sandbox
        connection.isDismissed = own.sandbox != present
        if present.map(own.sandbox.exceeds) == true { doom([connection], of: bundleID) }
    }

    private func apply(_ change: Registry.AppChange) {
        guard let old = change.old?.registration, let new = change.new?.registration, old.sandbox != new.sandbox else {
            return
        }
        // The user's own commands run nothing of the app's, unless they serve.
        let affected = clients.connections(of: new.bundleID).filter { $0.hasTakenWork || !$0.isAdmin }
        for connection in affected {
            connection.isDismissed = true
            states.send(to: connection)
        }
        guard let sandbox = new.sandbox, old.sandbox?.exceeds(sandbox) ?? true else { return }
        for connection in affected where connection.features?.contains(.control) != true { cutOff(connection) }
        doom(affected, of: new.bundleID)
    }

    private func doom(_ connections: [Connection], of bundleID: String) {
        if doomed[bundleID] == nil {
            let deadline = Alarm(on: loop) { [unowned self] in endGracePeriod(of: bundleID) }
            deadline.set(after: Limits.stopGrace)
            doomed[bundleID] = ([], deadline)
        }
        doomed[bundleID]?.connections.removeAll(where: \.isClosed)
        doomed[bundleID]?.connections += connections
    }

    private func endGracePeriod(of bundleID: String) {
        doomed.removeValue(forKey: bundleID)?.connections.forEach(cutOff)
        for sandbox in tooWideSandboxes(of: bundleID) { sandbox.root.send(SIGKILL) }
    }

    private func cutOff(_ connection: Connection) {
        connection.refuse(
            AppKineticsError(
                .notAuthorized, "The app's sandbox has been narrowed since this process began. Start it again."))
    }

    private func tooWideSandboxes(of bundleID: String) -> [RunningSandbox] {
        guard let present = registry.apps[bundleID]?.registration.sandbox else { return [] }
        return RunningSandbox.all(of: bundleID, in: volatileFolder).filter { $0.sandbox.exceeds(present) }
    }
}
