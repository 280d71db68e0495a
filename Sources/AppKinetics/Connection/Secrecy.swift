import CLinux
import KineticsSystem

/// Keeps debuggers and core dumps away from this process's keys.
///
/// A process that is not dumpable also hides its executable from the broker, so it shows itself for the length of a
/// hello, but only while it holds no key that is not on disk anyway.
package final class Secrecy: Sendable {
    private struct State {
        var isWanted: Bool = false
        var holders: Int = 0
        var greetings: Int = 0

        func apply() {
            if isWanted { ak_set_dumpable(holders == 0 && greetings > 0) }
        }
    }

    private static let state: Guarded<State> = Guarded(State())

    /// Keeps the process hidden, hellos or not, for as long as it lives.
    init() { Self.change { $0.holders += 1 } }

    deinit { Self.change { $0.holders -= 1 } }

    /// Call it before any secret is read.
    package static func begin() { change { $0.isWanted = true } }

    static func showingExecutable<Result>(_ greet: () async throws -> Result) async rethrows -> Result {
        change { $0.greetings += 1 }
        defer { change { $0.greetings -= 1 } }
        return try await greet()
    }

    private static func change(_ body: (inout State) -> Void) {
        state.withLock {
            body(&$0)
            $0.apply()
        }
    }
}
