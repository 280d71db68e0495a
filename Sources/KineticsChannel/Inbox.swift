import KineticsModel
import KineticsProtocol

/// Puts messages together from frames, and holds the peer to the room that it was given for descriptors.
struct Inbox {
    private struct Room {
        let message: UInt64
        var descriptors: Int
        var isGranted: Bool = false
    }

    /// The parameters, and room for the names and keys of the attachments.
    private static let maximumBody: Int = Limits.parameterBytes + (2 << 20)

    private var unfinished: IncomingMessage?
    private var room: Room?
    /// Kept so that a run of requests for one method shares one array.
    private var lastRoute: [UInt8] = []

    var unfinishedBytes: Int { unfinished?.body.count ?? 0 }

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

    mutating func add(_ frame: Frame, header: ChannelHeader, body: consuming [UInt8]) throws -> IncomingMessage? {
        let message: IncomingMessage
        if header.kind == .continuation {
            guard unfinished?.id == header.messageID, let begun = unfinished.take(),
                begun.body.count + body.count <= Self.maximumBody
            else {
                throw AppKineticsError.violation("a stray or oversized continuation")
            }
            message = begun
            message.body += body
        } else {
            guard unfinished == nil, room?.message ?? header.messageID == header.messageID else {
                throw AppKineticsError.violation("one message in the middle of another")
            }
            let route = header.route(in: frame)
            if !lastRoute.matches(route) { lastRoute = Array(route) }
            message = IncomingMessage(beginningWith: header, mark: frame.mark, route: lastRoute, body: body)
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
            return message
        }
        unfinished = message
        return nil
    }
}
