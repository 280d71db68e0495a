import KineticsProtocol
import KineticsSystem

/// Tells a delegate or helper that has fallen silent from one that waits for the person or works on a password.
///
/// Both of those still answer a ping at once, whereas a process that is stopped or stuck answers nothing.
struct Liveness: Sendable {
    private static let interval: Duration = .seconds(1)

    let loop: EventLoop
    /// How long a process may be silent unless it is known to be stopped. In release 0.1.0 an app's own prompter can
    /// block its loop for as long as the person takes.
    var patience: Duration = Limits.person
    /// Returns on any answer. Release 0.1.0 has no ping, and its refusal serves as well.
    let ping: @Sendable () async -> Void
    /// The process at the other end, or nil where its silence proves nothing, as while it is being launched.
    let reachablePeer: @Sendable () async -> Endpoint?

    /// Pings until the peer is silent, and returns it then. A petition that is settled promptly costs no ping.
    func waitForSilence() async throws -> Endpoint {
        while true {
            try await loop.sleep(for: Self.interval)
            if let silent = try await probe() { return silent }
        }
    }

    /// Pings once. It returns nil on an answer, and otherwise the process that gave none.
    func probe() async throws -> Endpoint? {
        try await withThrowingTaskGroup(of: Endpoint?.self) { group in
            group.addTask {
                await ping()
                return nil
            }
            group.addTask { try await countSilence() }
            defer { group.cancelAll() }
            return try await group.next() ?? nil
        }
    }

    /// `isStopped` is nil where `/proc` hides the process, which may then well be running.
    func isTooLong(_ silence: Duration, isStopped: Bool?) -> Bool {
        silence >= (isStopped == true ? Limits.delegateSilence : patience)
    }

    /// It adds up intervals instead of reading the clock, since this process may itself be stopped meanwhile.
    private func countSilence() async throws -> Endpoint {
        var silence = Duration.zero
        while true {
            try await loop.sleep(for: Self.interval)
            guard let peer = await reachablePeer() else {
                silence = .zero
                continue
            }
            silence += Self.interval
            if isTooLong(silence, isStopped: peer.process.isStopped) { return peer }
        }
    }
}

/// A delegate or helper that answers nothing.
package struct SilentProcess {
    package let cause: String
    /// The command that mends it.
    package let fix: String
    private let advice: String

    /// `role` is what the process is to this one, such as "helper".
    init(_ peer: Endpoint, role: String) {
        let pid = peer.process.pid
        let subject = "The \(role) \(peer.bundleID) does not answer"
        if peer.process.isStopped == true {
            cause = "\(subject), because its process \(pid) is stopped."
            advice = "Continue it with"
            fix = "kill -CONT \(pid)"
        } else {
            cause = "\(subject). Its process \(pid) is busy, stuck or stopped."
            advice = "If it stays silent and shows no prompt, end it, so that another is started, with"
            fix = "kill \(pid); kill -CONT \(pid)"
        }
    }

    var message: String { "\(cause)\n\(advice): \(fix)" }
}
