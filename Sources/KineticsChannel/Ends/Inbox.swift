import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Puts messages together from frames, and holds the peer to the room that it was given for descriptors.
struct Inbox {
    /// As much of a message as has arrived.
    struct Parts {
        /// That of its first frame.
        let header: ChannelHeader
        var mark: UInt8
        let route: [UInt8]
        var body: ByteBuffer
        var descriptors: [Descriptor] = []
        var lostDescriptors: Bool = false

        var id: UInt64 { header.messageID }
    }

    private struct Room {
        let message: UInt64
        var descriptors: Int
        var isGranted: Bool = false
    }

    /// The parameters, and room for the names and keys of the attachments.
    private static let maximumBody: Int = Limits.parameterBytes + (2 << 20)

    private let spare: SpareBuffer?
    private var unfinished: Parts?
    private var room: Room?
    /// Kept so that a run of requests for one method shares one array.
    private var lastRoute: [UInt8] = []
    private var borrowedBytes: Int = 0

    init(spare: SpareBuffer?) { self.spare = spare }

    var unfinishedBytes: Int { unfinished?.body.count ?? 0 }
    /// The same, unless that message holds the spare buffer, all of which is in memory.
    var unfinishedMemory: Int { unfinished == nil ? 0 : max(unfinishedBytes, borrowedBytes) }

    /// The route of a request for a stream that has partly arrived.
    var unfinishedStream: [UInt8]? { unfinished?.header.kind == .stream ? unfinished?.route : nil }

    /// As if the broker had marked its first frame.
    mutating func refuseUnfinished(with mark: UInt8) { unfinished?.mark = mark }

    mutating func roomWanted(for message: UInt64, descriptors: Int) throws {
        guard room == nil, unfinished == nil, (1...Limits.attachmentsPerMessage).contains(descriptors) else {
            throw AppKineticsError.violation("an improper request for descriptors")
        }
        room = Room(message: message, descriptors: descriptors)
    }

    /// False where the message has been withdrawn meanwhile.
    mutating func grantRoom(for message: UInt64) -> Bool {
        guard room?.message == message else { return false }
        room?.isGranted = true
        return true
    }

    mutating func abandon(_ message: UInt64) {
        if unfinished?.id == message { unfinished = nil }
        if room?.message == message { room = nil }
    }

    /// Where to decrypt a frame of that many bytes: behind the rest of its message, if it continues one.
    mutating func buffer(for header: ChannelHeader, adding size: Int) -> ByteBuffer {
        if header.kind == .continuation, let unfinished { return unfinished.body }
        guard header.hasMore else { return ByteBuffer(capacity: size) }
        // A peer must not be able to hold the spare buffer with a few bytes.
        let borrowed = size < Outbox.largestPiece ? nil : spare?.take()
        borrowedBytes = borrowed?.capacity ?? 0
        return borrowed ?? ByteBuffer(capacity: 4 * size)
    }

    /// `body` is what `buffer` returned for this frame.
    mutating func add(_ frame: Frame, header: ChannelHeader, body: ByteBuffer) throws -> IncomingMessage? {
        var message: Parts
        if header.kind == .continuation {
            guard unfinished?.id == header.messageID, body.count <= Self.maximumBody, let begun = unfinished.take()
            else {
                throw AppKineticsError.violation("a stray or oversized continuation")
            }
            message = consume begun
            message.body = body
            if !header.hasMore { spare?.keep(body) }
        } else {
            guard unfinished == nil, room?.message ?? header.messageID == header.messageID else {
                throw AppKineticsError.violation("one message in the middle of another")
            }
            let route = header.route(in: frame)
            if !lastRoute.matches(route) { lastRoute = Array(route) }
            message = Parts(header: header, mark: frame.mark, route: lastRoute, body: body)
        }
        if header.descriptorCount > 0 {
            guard let room, room.isGranted, room.message == message.id, room.descriptors >= header.descriptorCount
            else {
                throw AppKineticsError.violation("descriptors beyond its credit")
            }
            self.room?.descriptors -= header.descriptorCount
            if frame.descriptors.count == header.descriptorCount {
                message.descriptors += frame.descriptors
            } else {
                message.lostDescriptors = true
            }
        }
        guard header.hasMore else {
            room = nil
            return IncomingMessage(message)
        }
        unfinished = message
        return nil
    }
}
