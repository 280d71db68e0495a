import KineticsSystem
import XCTest

/// A broker and a consumer, for tests that serve a script and reach it from the command line.
class ScriptAppTestCase: ProductTestCase {
    /// The start of a shell command that calls the script.
    let call: String = "appkinetics call --as \(consumer) \(testService)"

    override func setUp() async throws {
        try await super.setUp()
        try world.startBroker()
        try world.addApp(consumer)
    }

    @discardableResult
    func serve(_ script: String, variables: [String: String?] = [:]) throws -> RunningProcess {
        try world.addApp(provider, "--provides", testService)
        let words = ["appkinetics", "serve", "--as", provider, "--", try world.script("handler", script)]
        return try world.start(words, variables: variables).awaitLine("ready")
    }

    /// The process is the last program of the script, if that is run with `exec`.
    func startShell(_ script: String) throws -> RunningProcess { try world.start(["bash", "-c", script]) }

    /// Makes a FIFO and holds both its ends, so that opening it never waits, and it never ends.
    func makeGate(_ name: String) throws -> Descriptor {
        try world.shell("mkfifo \(name)")
        return try Files.open("\(world.folder)/\(name)", O_RDWR)
    }

    /// Makes a FIFO and reads it. It ends when the last program that has opened it for writing has gone.
    func makeListener(_ name: String) throws -> LineReader {
        try world.shell("mkfifo \(name)")
        return LineReader(try Files.open("\(world.folder)/\(name)", O_RDONLY | O_NONBLOCK))
    }

    func text(of name: String) -> String { String(decoding: (try? world.read(name)) ?? [], as: UTF8.self) }

    /// Waits until the pipe that is the process's standard output is full.
    func awaitBlockedWrite(of pid: Int32) async throws {
        let output = try Files.open("/proc/\(pid)/fd/1", O_WRONLY | O_NONBLOCK)
        try await eventually("process \(pid) waits for its reader") {
            var entry = pollfd(fd: output.number, events: Int16(POLLOUT), revents: 0)
            return poll(&entry, 1, 0) == 0
        }
    }
}
