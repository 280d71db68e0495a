import KineticsProtocol
import KineticsSystem
import KineticsTransport

/// Where lanes come from. The simulation has sockets of its own.
protocol LaneMaker {
    var permit: RandomID { get }
    /// How many plain requests in a row make a lane worth its cost.
    var requestsBeforeLane: Int { get }
    /// Nil where the system cannot spare one.
    func makeLane() -> NewLane?
    func revokePermit()
}

struct NewLane {
    let consumerEnd: Descriptor
    let providerEnd: Descriptor
    let sockets: any LaneSockets
}

/// What the broker keeps of a lane. Letting go of it leaves the lane as it is.
protocol LaneSockets {
    func cut()
    func unreadBytes(byProvider: Bool) -> Int
}

/// Makes lanes of socket pairs. The broker keeps the consumer's end open, since shutting down either ends both.
final class SocketPairMaker: LaneMaker {
    private struct KeptEnd: LaneSockets {
        let socket: Descriptor

        func cut() { UnixSocket.shutDown(socket) }

        func unreadBytes(byProvider: Bool) -> Int {
            byProvider ? UnixSocket.unreadBytes(of: socket) : UnixSocket.waitingBytes(in: socket)
        }
    }

    let requestsBeforeLane: Int = Limits.requestsBeforeLane
    private let home: Home
    private var ownPermit: LanePermit
    private var isIssued: Bool = false

    init(home: Home) {
        self.home = home
        ownPermit = LanePermit(RandomID(), in: home)
    }

    var permit: RandomID { ownPermit.id }

    /// Ends the lanes of earlier brokers. Returns the time from which none of them takes another frame.
    func takeOver() throws -> Instant {
        let hadPermits = try LanePermit.revokeAll(in: home)
        let quiet = Instant.now + (hadPermits ? Limits.lanePermit : .zero)
        issuePermit()
        return quiet
    }

    /// Without a permit, as on a full disk, every channel stays on the relay.
    func issuePermit() { isIssued = ownPermit.stands() || (try? ownPermit.issue()) != nil }

    /// For a socket that has been added.
    func issuePermitAgain() { if isIssued { try? ownPermit.issue() } }

    func revokePermit() { try? ownPermit.revoke() }

    func makeLane() -> NewLane? {
        guard isIssued, !Workers.isDiscardingBackedUp else { return nil }
        // A whole window fits, so that a large message is written without waiting.
        guard let ends = try? UnixSocket.pair(holding: 2 * Limits.windowBytes) else { return nil }
        // The kernel gives out the lowest free number. Connections need descriptors more than lanes do.
        guard ends.second.number < DescriptorLimit.current / 2 else { return nil }
        for end in [ends.first, ends.second] {
            // An app could leave descriptors in a lane that are slow to close. Not every kernel can forbid that.
            UnixSocket.refuseDescriptors(on: end)
            end.closeOnWorker()
        }
        return NewLane(consumerEnd: ends.first, providerEnd: ends.second, sockets: KeptEnd(socket: ends.first))
    }
}
