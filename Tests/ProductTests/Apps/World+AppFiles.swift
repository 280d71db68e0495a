import Glibc
import KineticsModel
import KineticsSystem

extension World {
    /// Puts a file in place in one step, as a package manager does.
    @discardableResult
    func install(_ name: String, _ text: String, mode: mode_t = 0o644) throws -> String {
        let path = "\(folder)/\(name)"
        try Files.makeFolder(Path.parent(of: path))
        try Files.rename(write("staged", text.utf8, mode: mode), to: path)
        return path
    }

    func summary(of bundleID: String) throws -> Value { try cli("app", "show", bundleID, "--json").json }

    /// Each entry of the app's log, as its kind and its text.
    func logs(of bundleID: String) throws -> [String] {
        try (cli("app", "logs", bundleID, "--json").json.array ?? []).map {
            "\($0["kind"]?.string ?? ""): \($0["text"]?.string ?? "")"
        }
    }

    func audit(_ event: String) throws -> [Value] { try cli("log", "--json", "--event", event).json.array ?? [] }
}

/// Calls without pause, four at a time, and keeps every answer.
final class Traffic: Sendable {
    private let isStopped: Guarded<Bool> = Guarded(false)
    private let answers: Guarded<[Value]> = Guarded([])
    private let callers: [Task<Void, any Error>]

    init(_ call: @escaping @Sendable () async throws -> Value) {
        callers = (0..<4).map { [isStopped, answers] _ in
            Task {
                while !isStopped.value {
                    let answer = try await call()
                    answers.withLock { $0.append(answer) }
                }
            }
        }
    }

    var latest: Value? { answers.withLock { $0.last } }

    /// Throws if any call has failed.
    func stop() async throws {
        isStopped.withLock { $0 = true }
        for caller in callers { try await caller.value }
    }
}
