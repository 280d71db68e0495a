import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Carries out what each app's `Launch` decides.
final class Launcher {
    enum Change {
        /// The channels that wait for this app should look again for a process.
        case retry(bundleID: String)
        case failed(waiters: [ChannelID], AppKineticsError)
    }

    /// An attempt whose process does not serve yet.
    private struct Start {
        let attempt: Launch.Attempt
        let deadline: Alarm
        /// Nil until the spawner has started it.
        var process: (any LaunchedProcess)?
    }

    let changes: Changes<Change> = Changes()
    private let spawner: any Spawner
    private let findApp: (String) -> AppRecord?
    private let clients: Clients
    private let returning: ReturningProcesses
    private let audit: any Auditing
    private let scheduler: any Scheduler
    private var launches: [String: Launch] = [:]
    private var starts: [String: Start] = [:]

    init(
        spawner: any Spawner, findApp: @escaping (String) -> AppRecord?, clients: Clients,
        returning: ReturningProcesses, audit: any Auditing, on scheduler: any Scheduler
    ) {
        self.spawner = spawner
        self.findApp = findApp
        self.clients = clients
        self.returning = returning
        self.audit = audit
        self.scheduler = scheduler
        clients.changes.subscribe(self) { launcher, change in
            guard case .announced(let connection) = change else { return }
            if connection.isServing(findApp(change.bundleID)) { launcher.conclude(change.bundleID) }
            launcher.changes.report(.retry(bundleID: change.bundleID))
        }
        returning.changes.subscribe(self) { $0.changes.report(.retry(bundleID: $1)) }
    }

    func stop() {
        for start in starts.values { start.deadline.cancel() }
        starts = [:]
        spawner.stop()
    }

    func waiters(for bundleID: String) -> [ChannelID] { launches[bundleID]?.waiting ?? [] }

    func isStarting(_ bundleID: String) -> Bool { starts[bundleID] != nil }

    func withdraw(_ channel: ChannelID, from bundleID: String) { launches[bundleID]?.withdraw(channel) }

    func request(
        _ bundleID: String, for channel: ChannelID, display: [String: String], activationToken: String? = nil,
        purpose: ChannelPurpose
    ) {
        let mayStart = !returning.includes(bundleID)
        guard
            case .spawn(let attempt) = launches[bundleID, default: Launch()].requested(by: channel, mayStart: mayStart)
        else { return }
        let order = LaunchOrder(
            bundleID: bundleID, app: findApp(bundleID), display: display, activationToken: activationToken,
            purpose: purpose)
        let deadline = Alarm(on: scheduler) { [unowned self] in expire(bundleID, attempt) }
        deadline.set(after: Limits.launch)
        starts[bundleID] = Start(attempt: attempt, deadline: deadline)
        spawner.start(order) { [weak self] in self?.handle($0, of: order, attempt) }
    }

    /// The process that is starting has said why it cannot go on.
    func abort(_ bundleID: String, because cause: String) {
        guard let attempt = starts[bundleID]?.attempt else { return }
        fail(bundleID, attempt, "\(bundleID) could not be launched. \(cause)")
    }

    private func handle(_ event: SpawnEvent, of order: LaunchOrder, _ attempt: Launch.Attempt) {
        let bundleID = order.bundleID
        if case .started = event { audit.record(.launched, app: bundleID, "") }
        guard starts[bundleID]?.attempt == attempt else { return }
        switch event {
        case .started(let process):
            starts[bundleID]?.process = process
        case .failed(let error):
            fail(bundleID, attempt, "\(bundleID) could not be launched. \(error)")
        case .exited where order.revision != findApp(bundleID)?.revision ?? 0:
            // It made way for a newer registration, which now gets its turn.
            conclude(bundleID)
            changes.report(.retry(bundleID: bundleID))
        case .exited(let ending):
            fail(bundleID, attempt, because: "it \(ending) before it served")
        }
    }

    private func conclude(_ bundleID: String) {
        launches[bundleID]?.succeeded()
        starts.removeValue(forKey: bundleID)?.deadline.cancel()
    }

    private func expire(_ bundleID: String, _ attempt: Launch.Attempt) {
        let connections = clients.connections(of: bundleID)
        // One that waits for the password has the person's time, which its own prompt bounds.
        if connections.contains(where: { $0.identity?.role == .identity && $0.presence.isResident }) {
            starts[bundleID]?.deadline.set(after: Limits.launch)
            return
        }
        // A process that has connected may be doing something for its user, so only a silent one is ended.
        if connections.isEmpty { starts[bundleID]?.process?.terminate() }
        fail(bundleID, attempt, because: "it did not serve within \(Limits.launch.inSeconds)")
    }

    private func fail(_ bundleID: String, _ attempt: Launch.Attempt, because cause: String) {
        let hint = starts[bundleID]?.process?.outputHint ?? "The disk that holds its program does not answer."
        fail(bundleID, attempt, "\(bundleID) could not be launched: \(cause). \(hint)")
    }

    private func fail(_ bundleID: String, _ attempt: Launch.Attempt, _ message: String) {
        guard case .fail(let waiters) = launches[bundleID]?.failed(attempt) else { return }
        starts.removeValue(forKey: bundleID)?.deadline.cancel()
        audit.record(.launchFailed, app: bundleID, message)
        changes.report(.failed(waiters: waiters, AppKineticsError(.launchFailed, message)))
    }
}

extension Connection {
    /// Whether its process does what a launch of `app` is for. The built-in agent has no record.
    func isServing(_ app: AppRecord?) -> Bool {
        guard isOpen || identity?.role == .agent else { return false }
        let hasNothingToProvide = app?.registration.services.isEmpty ?? true
        return !presence.services.isEmpty || (presence.isResident && hasNothingToProvide)
    }
}
