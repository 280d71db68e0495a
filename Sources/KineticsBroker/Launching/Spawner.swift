import KineticsModel
import KineticsSystem

/// Starts apps' processes. The simulation has one of its own.
protocol Spawner: AnyObject {
    /// It returns at once, and reports later: either `failed`, or `started` and in the end `exited`.
    func start(_ order: LaunchOrder, report: @escaping (SpawnEvent) -> Void)
    /// Stops reporting, and leaves what was started running.
    func stop()
}

enum SpawnEvent {
    case failed(any Error)
    case started(any LaunchedProcess)
    /// It holds the end of a sentence, such as "exited with status 3".
    case exited(String)
}

protocol LaunchedProcess: Sendable {
    /// A sentence that says where its output goes.
    var outputHint: String { get }
    func terminate()
}

/// A process of this machine's.
protocol RealProcess: LaunchedProcess {
    /// Returns the end of a sentence that says how it ended.
    func waitForExit() async throws -> String
}

/// One way of turning a plan into a process.
protocol LaunchMethod: Sendable {
    /// It may block.
    func launch(_ plan: LaunchPlan) throws -> any RealProcess
}

/// Starts real processes. Each start has a thread of its own, since a program may lie on a disk that hangs.
final class ProcessSpawner: Spawner {
    private let home: Home
    private let commandLine: String?
    private let tickets: TicketIssuer
    private let method: any LaunchMethod
    private let loop: EventLoop
    /// The apps that have such a thread now. One is enough for each.
    private var starting: Set<String> = []
    private var isStopped: Bool = false

    init(configuration: Broker.Configuration, volatileFolder: String, tickets: TicketIssuer, on loop: EventLoop) {
        home = configuration.home
        commandLine = configuration.commandLine
        self.tickets = tickets
        self.loop = loop
        method =
            SystemdLaunch(home: home, loop: loop)
            ?? DirectLaunch(
                loop: loop, logFolder: volatileFolder + "/logs", descriptorLimit: configuration.descriptorLimitForApps)
    }

    func stop() { isStopped = true }

    func start(_ order: LaunchOrder, report: @escaping (SpawnEvent) -> Void) {
        func tell(_ event: SpawnEvent) {
            if !isStopped { report(event) }
        }
        loop.spawn { [self] in
            let process: any RealProcess
            do {
                process = try await launch(order)
            } catch {
                tell(.failed(error))
                return
            }
            tell(.started(process))
            do {
                tell(.exited(try await process.waitForExit()))
            } catch {
                tell(.exited("could not be followed (\(error))"))
            }
        }
    }

    private func launch(_ order: LaunchOrder) async throws -> any RealProcess {
        guard starting.insert(order.bundleID).inserted else {
            throw AppKineticsError(.launchFailed, "The disk that holds its program does not answer.")
        }
        defer { starting.remove(order.bundleID) }
        let ticket = try order.app.flatMap { try tickets.ticket(for: $0.registration) }
        let launched = Promise<any RealProcess>()
        try startThread(named: "kinetics-launch") { [home, commandLine, method] in
            launched.resolve(
                Result { try method.launch(LaunchPlan(order, ticket: ticket, home: home, commandLine: commandLine)) })
        }
        return try await launched.value
    }
}
