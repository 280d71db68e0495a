import KineticsModel
import KineticsProtocol
import KineticsSystem

/// A peer's request for room for one message's descriptors, from its arrival until that message is whole.
final class DescriptorRoom {
    let message: UInt64
    private let channel: Channel
    /// Empty until the room is granted.
    private var leases: [DescriptorLease] = []
    /// How long the peer has sent nothing although it could, and how much it had sent before that.
    private var silence: Duration = .zero
    private var bytesReceived: UInt64 = 0
    private var alarm: Alarm?

    init(for message: UInt64, on channel: Channel) {
        self.message = message
        self.channel = channel
    }

    private var budget: DescriptorBudget { channel.context.descriptorBudget }

    func claim(_ count: Int) {
        budget.claim(count, for: self, requester: channel.isProvider ? channel.peer?.endpoint.bundleID : nil)
    }

    func granted(_ granted: [DescriptorLease]) {
        leases = granted
        alarm = Alarm(on: channel.context.scheduler) { [unowned self] in checkUse() }
        restartWait()
        channel.closingOnError { try channel.end?.grantRoom(for: message) }
        channel.scheduleFlush()
    }

    /// Gives up what was asked or granted, and returns the leases.
    func release() -> [DescriptorLease] {
        alarm.take()?.cancel()
        budget.withdrawClaim(of: self)
        defer { leases = [] }
        return leases
    }

    /// Gives the peer its full time again to use what it was granted, as when it could not send until now.
    func restartWait() {
        guard let alarm, let end = channel.end else { return }
        silence = .zero
        bytesReceived = end.bytesReceived
        alarm.set(after: Limits.stalledPeer)
    }

    /// A grant cannot be taken back. So a peer that sends nothing, while others wait for its room, loses the channel.
    private func checkUse() {
        guard let end = channel.end else { return }
        guard !channel.isSuspended, !end.withholdsCredit, end.bytesReceived == bytesReceived else {
            restartWait()
            return
        }
        silence += Limits.stalledPeer
        // A peer that runs may be busy, or the broker may be holding its descriptors back.
        if budget.isExhausted, silence >= Limits.call || channel.isPeerStopped {
            let cause = "The attachments did not come for \(silence.inSeconds), while others waited."
            channel.fail(
                with: AppKineticsError(.timedOut, "\(cause) Check that their sender is not stopped or stuck."))
        } else {
            alarm?.set(after: Limits.stalledPeer)
        }
    }
}
