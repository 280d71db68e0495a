import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Looks at the files of apps' programs. They may lie anywhere, as on a network disk that has stopped answering, so each
/// look has a thread of its own and a deadline, and a path that hangs is left alone until it answers.
///
/// Paths that it has not come to in time are left out of its findings.
final class ProgramInspector {
    /// How many looks may hang before those at paths that processes have chosen are given up.
    private static let mostHangingLooks: Int = 64

    private let loop: EventLoop
    /// The paths that are being looked at, and since when.
    private let begun: Guarded<[String: Instant]> = Guarded([:])
    // Any client can cause a look, so those at the same paths share a thread.
    private let presenceLooks: SharedWork<Set<String>, [String: Bool]> = SharedWork()
    private let fileLooks: SharedWork<Set<String>, [String: ProgramFile]> = SharedWork()

    init(on loop: EventLoop) {
        self.loop = loop
    }

    /// Whether there is a program at each path.
    func findPrograms(at paths: Set<String>) async -> [String: Bool] {
        await presenceLooks.result(for: paths) { await inspect(paths) { Files.isExecutable($0) } }
    }

    /// What each path leads to.
    func examineFiles(at paths: Set<String>) async -> [String: ProgramFile] {
        await fileLooks.result(for: paths) { await inspect(paths) { ProgramFile(at: $0) } }
    }

    /// Finds out what a process runs. A process that does not show it in time is known by its executable alone.
    func examine(_ process: ProcessID, running executable: String) async -> RunningProgram {
        var program = RunningProgram(executable: executable)
        let hanging = begun.value.values.count { Instant.now - $0 > Limits.programLookUp }
        guard hanging < Self.mostHangingLooks else { return program }
        program.command = await inspect(["/proc/\(process.pid)"]) { _ in ProcessCommand(of: process) }.values.first
        for path in program.possibleScripts {
            // A later candidate counts only where this one is known not to exist.
            guard let finding = await inspect([path], { try? Path.resolved($0) }).values.first else { break }
            program.script = finding
            if finding != nil { break }
        }
        return program
    }

    /// Whether the files of a process in another mount namespace are those that its paths name here.
    func seesSameFiles(as process: ProcessID, running program: RunningProgram) async -> Bool {
        let root = "/proc/\(process.pid)"
        var pairs = [root + "/exe": program.executable]
        // Only an interpreter's first operand is code.
        if let script = program.script, program.interpreter != nil, let named = program.possibleScripts.first {
            pairs[root + "/root" + named] = script
        }
        let findings = await inspect(Set(pairs.keys)) { [pairs] theirs in
            guard let seen = try? Files.status(theirs), let own = try? pairs[theirs].flatMap({ try Files.status($0) })
            else { return false }
            return seen.isSameFile(as: own)
        }
        return pairs.keys.allSatisfy { findings[$0] == true }
    }

    /// For a check that reads many paths, and that must not pass unless it has come to its end.
    func run<Finding: Sendable>(_ check: @escaping @Sendable () throws -> Finding) async throws -> Finding {
        let findings = await inspect(["check \(randomBytes(8).hex)"]) { _ in Result(catching: check) }
        guard let outcome = findings.values.first else {
            throw AppKineticsError(
                .timedOut, "A disk that holds an app's program, or a path that a sandbox allows, does not answer.")
        }
        return try outcome.get()
    }

    private func inspect<Finding: Sendable>(_ paths: Set<String>, _ look: @escaping @Sendable (String) -> Finding) async
        -> [String: Finding]
    {
        guard !paths.isEmpty else { return [:] }
        let findings = Guarded<[String: Finding]>([:])
        let done = Promise<Void>()
        let deadline = Alarm(on: loop) { done.succeed(()) }
        deadline.set(after: Limits.programLookUp)
        defer { deadline.cancel() }
        do {
            try startThread(named: "kinetics-look") { [begun] in
                for path in paths where Self.begin(path, in: begun) {
                    let finding = look(path)
                    begun.withLock { $0[path] = nil }
                    findings.withLock { $0[path] = .some(finding) }
                }
                done.succeed(())
            }
            try await done.value
        } catch {
            // With no thread to be had, nothing is learnt.
        }
        return findings.value
    }

    /// False where an earlier look at the path is still hanging.
    private static func begin(_ path: String, in begun: Guarded<[String: Instant]>) -> Bool {
        begun.withLock { begun in
            let since = begun[path] ?? .now
            begun[path] = since
            return Instant.now - since < Limits.programLookUp / 2
        }
    }
}
