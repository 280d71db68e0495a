import KineticsProtocol

/// Room for one received attachment. It is given back when the attachment is dropped, which may be on any thread.
package final class DescriptorLease: Sendable {
    private let release: @Sendable () -> Void

    package init(release: @escaping @Sendable () -> Void) { self.release = release }

    deinit { release() }
}

/// Keeps peers from filling this process's descriptor table. A sender asks for room before it sends attachments.
package final class DescriptorBudget {
    /// Makes a lease that, in a later turn after it is dropped, calls the budget's `release` with this requester.
    package typealias LeaseMaker = (DescriptorBudget, _ requester: String?) -> DescriptorLease

    private struct Claim {
        let room: DescriptorRoom
        let count: Int
        /// The app that sends the request, or nil for a reply.
        let requester: String?
    }

    private let makeLease: LeaseMaker
    private var claims: [Claim] = []
    private var held: [String?: Int] = [:]
    private var total: Int = 0

    package init(makeLease: @escaping LeaseMaker) { self.makeLease = makeLease }

    /// Whether a claim waits for room that others hold, and not just for its own app's share.
    var isExhausted: Bool { claims.contains(where: isWithinShare) }

    /// The room is granted once there is enough, which may be at once.
    func claim(_ count: Int, for room: DescriptorRoom, requester: String?) {
        claims.append(Claim(room: room, count: count, requester: requester))
        serveClaims()
    }

    func withdrawClaim(of room: DescriptorRoom) {
        guard !claims.isEmpty else { return }
        claims.removeAll { $0.room === room }
        serveClaims()
    }

    package func release(for requester: String?) {
        let remaining = held[requester, default: 0] - 1
        held[requester] = remaining > 0 ? remaining : nil
        total -= 1
        serveClaims()
    }

    private func serveClaims() {
        while let index = nextClaim() {
            let claim = claims.remove(at: index)
            total += claim.count
            held[claim.requester, default: 0] += claim.count
            claim.room.granted((0..<claim.count).map { _ in makeLease(self, claim.requester) })
        }
    }

    private func nextClaim() -> Int? {
        var isQueueBlocked = false
        for (index, claim) in claims.enumerated() where isWithinShare(claim) {
            // One reply always gets room, because the handlers that hold all of it may be waiting for that reply.
            if claim.requester == nil, held[claim.requester] == nil { return index }
            if !isQueueBlocked, total + claim.count <= Limits.unreadAttachments { return index }
            isQueueBlocked = true
        }
        return nil
    }

    /// No one app gets more than a message's worth, so a greedy one cannot shut out the rest.
    private func isWithinShare(_ claim: Claim) -> Bool {
        claim.requester == nil || held[claim.requester, default: 0] + claim.count <= Limits.attachmentsPerMessage
    }
}
