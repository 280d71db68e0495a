import AppKinetics
import KineticsSystem
import XCTest

let workerApp: String = "com.example.worker"

/// For tests that play a worker themselves, or the program that starts `connect`.
class WorkerTestCase: ScriptAppTestCase {
    private var connections: [RunningProcess] = []

    /// Registers a worker that only relays its lines to and from the test. The broker launches it when it is wanted.
    func addPuppet(_ bundleID: String = workerApp, providing service: String = testService, _ options: String...) throws
        -> RPCPeer
    {
        let said = try makeGate("said")
        let heard = LineReader(try makeGate("heard"))
        let script = try world.script("puppet", "echo $$ >>pids; exec 5<&0; cat <&5 >heard & exec cat said")
        let register = ["app", "register", "--bundle-id", bundleID, "--provides", service, "--worker"]
        _ = try World.succeeded(world.attempt(register + options + ["--", script]), register)
        try world.activate(bundleID)
        return RPCPeer(writingTo: said) { try XCTUnwrap(heard.read(upTo: "\n")) }
    }

    /// Returns once the worker takes requests, with the `serve` that has started it.
    func servePuppet() throws -> (worker: RPCPeer, serve: RunningProcess) {
        let worker = try addPuppet()
        return (worker, try world.start(["appkinetics", "serve", "--as", workerApp]).awaitLine("ready"))
    }

    /// Every process that has been the puppet, in order.
    var puppetPIDs: [Int32] { text(of: "pids").fields(separatedBy: "\n").compactMap { Int32($0) } }

    func addWorker(_ script: String) throws {
        try world.addApp(workerApp, "--provides", testService, "--worker", "--", world.script("worker", script))
    }

    func connect(as bundleID: String = consumer) throws -> (client: RPCPeer, process: RunningProcess) {
        let pipe = try Descriptor.pipe()
        var command = world.command(["appkinetics", "connect", "--as", bundleID])
        command.input = pipe.reader
        let process = try RunningProcess(command)
        connections.append(process)
        return (RPCPeer(writingTo: pipe.writer, readLine: process.readLine), process)
    }
}

extension Application {
    /// Calls the worker while the test goes on to play it.
    func startCall(_ params: Value = .null, attaching attachments: [Attachment] = []) -> Task<Reply, any Error> {
        Task(executorPreference: executor) { try await self.ask("m", params, attaching: attachments, of: workerApp) }
    }
}
