import KineticsProtocol
import KineticsSystem

/// Room for one received attachment. It is given back when the attachment is dropped.
final class DescriptorLease: Sendable {
    private let release: @Sendable () -> Void

    fileprivate init(release: @escaping @Sendable () -> Void) { self.release = release }

    deinit { release() }
}

/// Keeps peers from filling this process's descriptor table. A sender asks for room before it sends attachments.
final class DescriptorBudget: @unchecked Sendable {
    private struct Claim {
        let channel: ObjectIdentifier
        let count: Int
        /// The app that sends the request, or nil for a reply.
        let requester: String?
        let grant: ([DescriptorLease]) -> Void
    }

    private let loop: EventLoop
    private var claims: [Claim] = []
    private var held: [String?: Int] = [:]
    private var total: Int = 0

    init(loop: EventLoop) { self.loop = loop }

    func claim(_ count: Int, for channel: Channel, requester: String?, grant: @escaping ([DescriptorLease]) -> Void) {
        claims.append(Claim(channel: ObjectIdentifier(channel), count: count, requester: requester, grant: grant))
        serveClaims()
    }

    func withdrawClaim(of channel: Channel) {
        guard !claims.isEmpty else { return }
        claims.removeAll { $0.channel == ObjectIdentifier(channel) }
        serveClaims()
    }

    private func serveClaims() {
        while let index = nextClaim() {
            let claim = claims.remove(at: index)
            let requester = claim.requester
            total += claim.count
            held[requester, default: 0] += claim.count
            claim.grant(
                (0..<claim.count).map { _ in DescriptorLease { [self] in loop.post { self.release(requester) } } })
        }
    }

    private func nextClaim() -> Int? {
        var isQueueBlocked = false
        for (index, claim) in claims.enumerated() {
            let own = held[claim.requester] ?? 0
            // Handlers that hold all the room may be waiting for this very reply.
            if claim.requester == nil, own == 0 { return index }
            // No one app gets more than a message's worth, so a greedy one cannot shut out the rest.
            if claim.requester != nil, own + claim.count > Limits.attachmentsPerMessage { continue }
            if !isQueueBlocked, total + claim.count <= Limits.unreadAttachments { return index }
            isQueueBlocked = true
        }
        return nil
    }

    private func release(_ requester: String?) {
        loop.withLock {
            total -= 1
            held[requester] = held[requester].flatMap { $0 > 1 ? $0 - 1 : nil }
            serveClaims()
        }
    }
}
