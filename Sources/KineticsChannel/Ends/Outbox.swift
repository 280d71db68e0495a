import KineticsProtocol
import KineticsSystem

/// Messages that wait their turn, and how far the first of them has got.
struct Outbox {
    /// The next frame's share of a message.
    struct Fragment {
        let message: OutgoingMessage
        let isFirst: Bool
        let isLast: Bool
        let body: Range<Int>
        let descriptors: [Descriptor]
    }

    enum Step {
        case idle
        case askForRoom(message: UInt64, descriptors: Int)
        case send(Fragment)
    }

    private enum Room { case unasked, asked, granted }

    private struct Progress {
        var room: Room = .unasked
        var frames: Int = 0
        var bytes: Int = 0
        var descriptors: Int = 0
    }

    static var largestPiece: Int { Limits.sealedBytesPerFrame - 16 }
    private static var smallPiece: Int { 24 << 10 }

    /// Where the peer has a CPU of its own and no relay is between, it can open one piece while the next is sealed.
    var prefersSmallPieces: Bool = false
    private(set) var queuedBytes: Int = 0
    private(set) var itemMessages: Int = 0
    private var messages: Queue<OutgoingMessage> = Queue()
    private var progress: Progress = Progress()
    /// How many messages have each number, kept only once a search has begun. A peer can cancel absent ones without end.
    private var counts: [UInt64: Int]?

    var count: Int { messages.count }

    mutating func append(_ message: OutgoingMessage) {
        queuedBytes += message.body.count
        if message.kind == .items { itemMessages += 1 }
        counts?[message.id, default: 0] += 1
        messages.append(message)
    }

    mutating func roomGranted(for id: UInt64) {
        if messages.first?.id == id, progress.room == .asked { progress.room = .granted }
    }

    mutating func next() -> Step {
        guard let message = messages.first else { return .idle }
        if !message.descriptors.isEmpty, progress.room != .granted {
            guard progress.room == .unasked else { return .idle }
            progress.room = .asked
            return .askForRoom(message: message.id, descriptors: message.descriptors.count)
        }
        // Only the start and the end of a message are not overlapped, so a long one needs no small pieces.
        let isSmall = prefersSmallPieces && message.body.count <= Limits.windowBytes
        let piece = isSmall ? Self.smallPiece : Self.largestPiece
        let body = progress.bytes..<min(message.body.count, progress.bytes + piece)
        let descriptors =
            progress.descriptors..<min(message.descriptors.count, progress.descriptors + Limits.descriptorsPerFrame)
        let fragment = Fragment(
            message: message, isFirst: progress.frames == 0,
            isLast: body.upperBound == message.body.count && descriptors.upperBound == message.descriptors.count,
            body: body, descriptors: descriptors.isEmpty ? [] : Array(message.descriptors[descriptors]))
        if fragment.isLast {
            dropFirst()
        } else {
            progress = Progress(
                room: .granted, frames: progress.frames + 1, bytes: body.upperBound, descriptors: descriptors.upperBound
            )
        }
        return .send(fragment)
    }

    /// Takes back the messages with this number. Nil if there is none; otherwise whether the peer has heard of one.
    mutating func remove(_ id: UInt64) -> Bool? {
        var peerHasHeard: Bool?
        if messages.first?.id == id {
            peerHasHeard = progress.room != .unasked
            dropFirst()
        }
        if counts == nil, !messages.isEmpty {
            counts = Dictionary(messages.elements.map { ($0.id, 1) }, uniquingKeysWith: +)
        }
        guard counts?.removeValue(forKey: id) != nil else { return peerHasHeard }
        for message in messages.elements where message.id == id { discharge(message) }
        messages.removeAll { $0.id == id }
        return peerHasHeard ?? false
    }

    private mutating func dropFirst() {
        guard let first = messages.popFirst() else { return }
        discharge(first)
        if messages.isEmpty {
            counts = nil
        } else if let count = counts?[first.id] {
            counts?[first.id] = count > 1 ? count - 1 : nil
        }
        progress = Progress()
    }

    private mutating func discharge(_ message: OutgoingMessage) {
        queuedBytes -= message.body.count
        if message.kind == .items { itemMessages -= 1 }
    }
}
