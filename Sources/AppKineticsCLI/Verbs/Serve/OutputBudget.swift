import KineticsProtocol
import KineticsSystem

/// Bounds the memory that the output of all running handlers takes.
///
/// Every handler may print a little, and all together `Limits.handlerOutputBytes` more. Past that a handler needs one of
/// a few passes, with which it may print a reply of the full size. Without one it is not read, and so waits. A caller
/// gets one pass at a time, so that its handlers cannot hold up another caller's large reply.
final class OutputBudget: Sendable {
    /// One handler's part of the budget.
    final class Account: Sendable {
        fileprivate let caller: String

        fileprivate init(caller: String) { self.caller = caller }
    }

    private struct Claim {
        let account: Account
        let bytes: Int
        let granted: Promise<Void> = Promise()
    }

    private struct State {
        var pooledBytes: [ObjectIdentifier: Int] = [:]
        var passHolders: [Account] = []
        /// Oldest first.
        var waiting: [Claim] = []

        mutating func grant(_ claim: Claim) -> Bool {
            if passHolders.contains(where: { $0 === claim.account }) { return true }
            let key = ObjectIdentifier(claim.account)
            let others = pooledBytes.values.reduce(0, +) - pooledBytes[key, default: 0]
            if others + claim.bytes <= Limits.handlerOutputBytes {
                pooledBytes[key] = claim.bytes
                return true
            }
            let callerHasPass = passHolders.contains { $0.caller == claim.account.caller }
            guard passHolders.count < OutputBudget.passes, !callerHasPass else { return false }
            passHolders.append(claim.account)
            return true
        }
    }

    /// Most replies are smaller than this, and never wait.
    static let freeBytes: Int = 256 << 10
    private static let passes: Int = 2

    private let state: Guarded<State> = Guarded(State())

    /// Runs `body` with the account of one handler, whose output is charged until `body` returns.
    func withAccount<Result>(for caller: String, _ body: (Account) async throws -> Result) async throws -> Result {
        let account = Account(caller: caller)
        defer { refund(account) }
        return try await body(account)
    }

    /// Waits until the handler may hold so many bytes in all.
    func charge(_ bytes: Int, to account: Account) async throws {
        guard bytes > Self.freeBytes else { return }
        let claim = Claim(account: account, bytes: bytes - Self.freeBytes)
        let isGranted = state.withLock { state in
            if state.grant(claim) { return true }
            state.waiting.append(claim)
            return false
        }
        if !isGranted { try await claim.granted.value }
    }

    /// The handler holds nothing any more. A stream says so after each long item, so that it keeps no pass for days.
    func refund(_ account: Account) {
        state.withLock { state in
            state.pooledBytes[ObjectIdentifier(account)] = nil
            state.passHolders.removeAll { $0 === account }
            let claims = state.waiting.filter { $0.account !== account }
            state.waiting = []
            for claim in claims {
                if state.grant(claim) {
                    claim.granted.succeed(())
                } else {
                    state.waiting.append(claim)
                }
            }
        }
    }
}
