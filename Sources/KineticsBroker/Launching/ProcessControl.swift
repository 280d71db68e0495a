import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Starts apps, and asks their processes to close, at the user's command.
final class ProcessControl {
    private struct Start {
        let request: StartApp
        let outcome: Promise<StartedApp> = Promise()
        var hasLaunched: Bool = false
    }

    private static let waitingStep: Duration = .milliseconds(10)
    /// The answer must come before the command gives up on the broker.
    private static let longestWaitForLaunch: Duration = Limits.handshake / 2

    private let authority: any RoutingAuthority
    private let launcher: Launcher
    private let returning: ReturningProcesses
    private let clients: Clients
    private let states: StatePublisher
    private let loop: EventLoop
    /// The launcher knows those who wait by their channel, so each start has a number that no channel has.
    private var starts: [ChannelID: Start] = [:]

    init(
        authority: any RoutingAuthority, launcher: Launcher, returning: ReturningProcesses, clients: Clients,
        states: StatePublisher, on loop: EventLoop
    ) {
        self.authority = authority
        self.launcher = launcher
        self.returning = returning
        self.clients = clients
        self.states = states
        self.loop = loop
        launcher.changes.subscribe(self) { control, change in
            switch change {
            case .retry(let bundleID): control.launcher.waiters(for: bundleID).forEach(control.advance)
            case .failed(let waiters, let error): for id in waiters { control.end(id, with: .failure(error)) }
            }
        }
    }

    func stop() {
        for id in starts.keys { end(id, with: .failure(Disk.stopping)) }
    }

    func add(to operations: Operations) {
        operations.answerLater(StartApp.self, for: .administrator) { [self] request, _ in try await start(request) }
        operations.answerLater(DismissApp.self, for: .administrator) { [self] request, _ in
            try await dismiss(request.bundleID)
        }
        operations.perform(ReportLaunchFailure.self, for: .administrator) { [launcher] report, _ in
            launcher.abort(report.bundleID, because: report.cause)
        }
    }

    // MARK: Starting

    private func start(_ request: StartApp) async throws -> StartedApp {
        let id = ChannelID()
        let start = Start(request: request)
        starts[id] = start
        advance(id)
        return try await start.outcome.value
    }

    private func advance(_ id: ChannelID) {
        guard let start = starts[id] else { return }
        let request = start.request
        do {
            let app = try authority.access.apps.app(request.bundleID)
            try app.checkStanding()
            if let block = app.block, app.registration.program?.executable != nil {
                throw block
            }
            guard app.user != nil else { throw app.notActivated }
            let serving = clients.connections(of: app.bundleID).first { $0.isServing(app) && !$0.isDismissed }
            if let serving {
                if !start.hasLaunched { try bringToFront(serving, of: app, token: request.activationToken) }
                end(id, with: .success(StartedApp(pid: serving.process.pid, wasRunning: !start.hasLaunched)))
                return
            }
            if !returning.includes(app.bundleID) { try authority.checkCanStart(app, for: .foreground) }
            launcher.request(
                app.bundleID, for: id, display: request.display, activationToken: request.activationToken,
                purpose: .foreground)
            if launcher.isStarting(app.bundleID) { starts[id]?.hasLaunched = true }
        } catch {
            end(id, with: .failure(error))
        }
    }

    /// A script app has no window.
    private func bringToFront(_ process: Connection, of app: AppRecord, token: String?) throws {
        guard app.registration.program?.executable != nil, process.features?.contains(.control) == true else { return }
        guard authority.admitForeground(of: process, on: .foreground, for: nil) == nil else {
            throw AppKineticsError(.locked, "The apps are locked. Give the password with: appkinetics unlock")
        }
        process.send(ComeToFront(activationToken: token))
    }

    private func end(_ id: ChannelID, with outcome: Result<StartedApp, any Error>) {
        guard let start = starts.removeValue(forKey: id) else { return }
        launcher.withdraw(id, from: start.request.bundleID)
        start.outcome.resolve(outcome)
    }

    // MARK: Stopping

    private func dismiss(_ bundleID: String) async throws -> DismissedProcesses {
        // A process that is on its way could only be killed, and the callers who wait for it would fail.
        let deadline = Instant.now + Self.longestWaitForLaunch
        while launcher.isStarting(bundleID) || returning.includes(bundleID), Instant.now < deadline {
            try await loop.sleep(for: Self.waitingStep)
        }
        var processes = DismissedProcesses()
        for connection in clients.connections(of: bundleID) where connection.hasTakenWork {
            guard connection.isOpen, connection.features?.contains(.control) == true else {
                processes.unasked.append(connection.process)
                continue
            }
            connection.isDismissed = true
            states.send(to: connection)
            processes.asked.append(connection.process)
        }
        return processes
    }
}
