import KineticsProtocol
import KineticsSystem

/// Looks at the files of apps' programs. They may lie anywhere, as on a network disk that has stopped answering, so each
/// look has a thread of its own and a deadline, and a path that hangs is left alone until it answers.
final class ProgramInspector: Sendable {
    private let loop: EventLoop
    /// The paths that are being looked at, and since when.
    private let begun: Guarded<[String: Instant]> = Guarded([:])

    init(on loop: EventLoop) {
        self.loop = loop
    }

    /// What `look` says of each path. Those that it has not come to in time are left out.
    func inspect<Finding: Sendable>(_ paths: Set<String>, _ look: @escaping @Sendable (String) -> Finding) async
        -> [String: Finding]
    {
        guard !paths.isEmpty else { return [:] }
        let findings = Guarded<[String: Finding]>([:])
        let done = Promise<Void>()
        let deadline = Alarm(on: loop) { done.succeed(()) }
        deadline.set(after: Limits.programLookUp)
        defer { deadline.cancel() }
        do {
            try startThread(named: "kinetics-look") { [self] in
                for path in paths where begin(path) {
                    let finding = look(path)
                    begun.withLock { $0[path] = nil }
                    findings.withLock { $0[path] = finding }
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
    private func begin(_ path: String) -> Bool {
        begun.withLock { begun in
            let since = begun[path] ?? .now
            begun[path] = since
            return Instant.now - since < Limits.programLookUp / 2
        }
    }
}
