import KineticsChannel
import KineticsCrypto
import KineticsProtocol

/// A connection between an app and a broker. Each direction keeps its order, and has delays of its own, so events on
/// different links overtake each other.
final class SimulatedLink {
    enum Packet {
        case attach(resuming: [ChannelID])
        case open(ChannelID)
        /// These two stand for the handshake.
        case opened(ChannelID, Handshake.Ciphers, consumers: Handshake.Ciphers)
        case accepted(ChannelID, Handshake.Ciphers)
        case frame(SealedFrame)
        case resend(ChannelID, from: UInt64)
        case closed(ChannelID)
        case end
    }

    final class Direction {
        var receiver: ((Packet) throws -> Void)?
        private(set) var packetsOnTheirWay: Int = 0
        private(set) var bytesSent: Int = 0
        private(set) var bytesTaken: Int = 0
        private let time: VirtualTime
        private var lastArrival: Int = 0
        private var cutAt: Int = .max

        init(time: VirtualTime) { self.time = time }

        func send(_ packet: Packet) {
            let size = if case .frame(let frame) = packet { frame.bytes.count } else { 0 }
            // Now and then the reader stalls.
            lastArrival = max(lastArrival, time.now + time.pick(time.oneIn(40) ? 1...30_000 : 1...300))
            packetsOnTheirWay += 1
            bytesSent += size
            time.at(lastArrival) { [self] in
                packetsOnTheirWay -= 1
                bytesTaken += size
                if time.now < cutAt { try receiver?(packet) }
            }
        }

        /// Some of what is on its way still arrives, and then the end.
        fileprivate func cut() {
            guard cutAt == .max else { return }
            cutAt = time.now + time.pick(0...500)
            time.at(cutAt) { [self] in try receiver.take()?(.end) }
        }
    }

    let isProviders: Bool
    let up: Direction
    let down: Direction

    init(isProviders: Bool, time: VirtualTime) {
        (self.isProviders, up, down) = (isProviders, Direction(time: time), Direction(time: time))
    }

    func sever() {
        up.cut()
        down.cut()
    }
}

extension SealedFrame {
    var header: ChannelHeader { get throws { try bytes.withUnsafeBytes { try ChannelHeader(Frame($0)) } } }
}
