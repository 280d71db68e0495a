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

/// Starts real processes. It does so off the loop, since a program may lie on a slow disk.
final class ProcessSpawner: Spawner {
    private let home: Home
    private let commandLine: String?
    private let method: any LaunchMethod
    private let disk: Disk
    private let loop: EventLoop
    private var isStopped: Bool = false

    init(configuration: Broker.Configuration, volatileFolder: String, disk: Disk, on loop: EventLoop) {
        home = configuration.home
        commandLine = configuration.commandLine
        self.disk = disk
        self.loop = loop
        method =
            SystemdLaunch(home: home, loop: loop)
            ?? DirectLaunch(
                loop: loop, logFolder: volatileFolder + "/logs", descriptorLimit: configuration.descriptorLimitForApps)
    }

    func stop() { isStopped = true }

    func start(_ order: LaunchOrder, report: @escaping (SpawnEvent) -> Void) {
        // The process may outlive this broker, so waiting for it must not keep the broker's parts alive.
        let tell: (SpawnEvent) -> Void = { [weak self] event in
            if self?.isStopped == false { report(event) }
        }
        loop.spawn { [home, commandLine, method, disk] in
            let process: any RealProcess
            do {
                process = try await disk.run {
                    try method.launch(LaunchPlan(order, home: home, commandLine: commandLine))
                }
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
}
