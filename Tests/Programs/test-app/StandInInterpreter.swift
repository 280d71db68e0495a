import AppKinetics
import Glibc
import KineticsSystem

/// Lets the test app stand in for an interpreter: it takes any arguments, and says which app it has become.
struct StandInInterpreter: Sendable {
    let app: Application

    /// With `TEST_APP_EXITS_WITH` it prints its description and exits. Otherwise it serves.
    func run() async throws {
        if let status = Environment["TEST_APP_EXITS_WITH"].flatMap({ Int32($0) }) {
            report(try describe().description)
            exit(status)
        }
        try await app.provide("com.example.test") { request in
            guard request.method == "shell" else { return Reply(params: try describe()) }
            let script: String = try request.params.decode()
            return Reply(params: .string(try await Workers.run { _ in try Self.runShell(script) }))
        }
        report("ready")
        try await app.waitUntilClosed()
    }

    private func describe() throws -> Value {
        [
            "app": .string(app.bundleID), "arguments": .array(Environment.arguments.map(Value.string)),
            "folder": .string(try Path.resolved(".")), "pid": .integer(Int64(getpid())),
        ]
    }

    /// Starts a child as a careless app would, with the whole environment and no descriptor closed.
    private static func runShell(_ script: String) throws -> String {
        let output = try Descriptor.inMemory()
        var actions = posix_spawn_file_actions_t()
        posix_spawn_file_actions_init(&actions)
        defer { posix_spawn_file_actions_destroy(&actions) }
        posix_spawn_file_actions_adddup2(&actions, output.number, STDOUT_FILENO)
        let words: [String] = ["sh", "-c", script]
        let arguments: [UnsafeMutablePointer<CChar>?] = words.map { strdup($0) }
        let variables: [UnsafeMutablePointer<CChar>?] = Environment.all.map { strdup("\($0.key)=\($0.value)") }
        defer { for string in arguments + variables { free(string) } }
        var pid: pid_t = 0
        let failure = posix_spawn(&pid, "/bin/sh", &actions, nil, arguments + [nil], variables + [nil])
        guard failure == 0 else { throw AppKineticsError(errno: failure, "run a shell") }
        try systemCall("wait for a shell") { waitpid(pid, nil, 0) }
        lseek(output.number, 0, SEEK_SET)
        return String(decoding: try output.readToEnd(limit: 1 << 16), as: UTF8.self)
    }
}
