import Glibc
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Carries out what each app's `Launch` decides.
final class Launcher {
    private struct Start {
        let attempt: Launch.Attempt
        let process: any LaunchedProcess
        let deadline: Alarm
    }

    private unowned let broker: Broker
    private let spawner: any Spawner
    private let roll: ProcessRoll
    private var launches: [String: Launch] = [:]
    private var starts: [String: Start] = [:]
    private var returning: [String: [ProcessID: Absence]] = [:]

    init(broker: Broker) {
        self.broker = broker
        spawner =
            SystemdSpawner(home: broker.home, loop: broker.loop)
            ?? DirectSpawner(
                loop: broker.loop, logFolder: broker.volatileFolder + "/logs",
                descriptorLimit: broker.configuration.descriptorLimitForApps)
        roll = ProcessRoll(volatileFolder: broker.volatileFolder)
    }

    func stop() {
        for start in starts.values { start.deadline.cancel() }
        (starts, returning) = ([:], [:])
        spawner.stop()
    }

    func waiters(for bundleID: String) -> [ChannelID] { launches[bundleID]?.waiting ?? [] }

    func withdraw(_ channel: ChannelID, from bundleID: String) { launches[bundleID]?.withdraw(channel) }

    func request(_ bundleID: String, for channel: ChannelID, occasion: LaunchPlan.Occasion) {
        let action = launches[bundleID, default: Launch()].requested(
            by: channel, mayStart: !expectsReturn(of: bundleID))
        guard case .spawn(let attempt) = action else { return }
        do {
            let plan = try LaunchPlan(for: bundleID, occasion: occasion, broker: broker)
            let process = try spawner.start(plan) { [unowned self] ending in
                guard starts[bundleID]?.attempt == attempt,
                    plan.revision != broker.registry.apps[bundleID]?.revision ?? 0
                else {
                    return fail(bundleID, attempt, "it \(ending) before it served")
                }
                // It made way for a newer registration, which now gets its turn.
                conclude(bundleID)
                broker.router.retryOpens(waitingFor: bundleID)
            }
            let deadline = Alarm(on: broker.loop) { [unowned self] in expire(bundleID, attempt) }
            deadline.set(after: Limits.launch)
            starts[bundleID] = Start(attempt: attempt, process: process, deadline: deadline)
            broker.audit.record(.launched, app: bundleID, "")
        } catch {
            fail(
                bundleID, attempt, error: AppKineticsError(.launchFailed, "\(bundleID) could not be launched. \(error)")
            )
        }
    }

    func presenceChanged(of connection: Connection) {
        guard let endpoint = connection.endpoint else { return }
        let bundleID = endpoint.bundleID
        let (presence, offersNothing) = (
            connection.presence, broker.registry.apps[bundleID]?.registration.services.isEmpty ?? true
        )
        let isServing =
            (connection.isOpen || connection.identity?.role == .agent)
            && (!presence.services.isEmpty || (presence.isResident && offersNothing))
        roll.set(endpoint, isListed: isServing || (presence.isResident && broker.delegation.isDelegate(connection)))
        returning[bundleID]?[connection.process] = nil
        if isServing { conclude(bundleID) }
    }

    private func conclude(_ bundleID: String) {
        launches[bundleID]?.succeeded()
        starts.removeValue(forKey: bundleID)?.deadline.cancel()
    }

    func departed(_ connection: Connection) {
        guard let endpoint = connection.endpoint else { return }
        roll.set(endpoint, isListed: false)
        if !connection.account.connections.contains(where: { $0.process == connection.process }) {
            roll.removeWorkFolder(of: connection.process)
        }
    }

    // MARK: After a restart

    /// Providers and delegates of the last broker are about to reconnect, and must not be launched a second time.
    func awaitReturningProcesses() {
        for (bundleID, process) in roll.survivors() {
            returning[bundleID, default: [:]][process] = Absence(of: process, on: broker.loop) { [unowned self] in
                returning[bundleID]?[process] = nil
                roll.sweep()
                broker.router.retryOpens(waitingFor: bundleID)
            }
        }
    }

    func expectsReturn(of bundleID: String) -> Bool { returning[bundleID]?.isEmpty == false }

    // MARK: Failure

    private func expire(_ bundleID: String, _ attempt: Launch.Attempt) {
        // One that waits for the password has the person's time, which its own prompt bounds.
        let isAwaitingPassword = broker.clients.connections(of: bundleID).contains {
            $0.identity?.role == .identity && $0.presence.isResident
        }
        if isAwaitingPassword, let start = starts[bundleID] { return start.deadline.set(after: Limits.launch) }
        // A process that has connected may be doing something for its user, so only a silent one is ended.
        if broker.clients.connections(of: bundleID).isEmpty { starts[bundleID]?.process.terminate() }
        fail(bundleID, attempt, "it did not serve within \(Limits.launch.inSeconds)")
    }

    private func fail(_ bundleID: String, _ attempt: Launch.Attempt, _ cause: String) {
        guard let start = starts[bundleID], start.attempt == attempt else { return }
        fail(
            bundleID, attempt,
            error: AppKineticsError(
                .launchFailed, "\(bundleID) could not be launched: \(cause). \(start.process.outputHint)"))
    }

    private func fail(_ bundleID: String, _ attempt: Launch.Attempt, error: AppKineticsError) {
        guard case .fail(let waiters) = launches[bundleID]?.failed(attempt) else { return }
        starts.removeValue(forKey: bundleID)?.deadline.cancel()
        broker.audit.record(.launchFailed, app: bundleID, error.message)
        broker.router.launchFailed(for: waiters, error)
    }
}
