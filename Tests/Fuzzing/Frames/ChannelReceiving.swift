import KineticsChannel
import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// A peer that holds the channel's keys and seals whatever it likes, so that the tag does not stop the fuzzer.
///
/// An input is the receiver's side, the size of a message that it is sending, and then frames: options, a length,
/// and the bytes from the header's kind on.
final class ChannelReceiving {
    private struct Options: OptionSet {
        /// Otherwise the frame gets the number that is due.
        static let ownSequence: Options = Options(rawValue: 1)
        static let changedOnTheWay: Options = Options(rawValue: 2)
        static let fullBody: Options = Options(rawValue: 4)
        static let withDescriptors: Options = Options(rawValue: 8)
        static let roomRefused: Options = Options(rawValue: 16)
        static let creditWithheld: Options = Options(rawValue: 32)
        static let withdrawal: Options = Options(rawValue: 64)

        let rawValue: UInt8
    }

    private static let kindOffset: Int = 24
    private static let mostFrames: Int = 24

    private let end: ChannelEnd
    private let sealer: Cipher
    private let attachment: Descriptor
    private var framesAccepted: UInt64 = 0
    private var framesAnswered: UInt64 = 0
    private var unfinished: [UInt8] = []

    static func probe() throws -> Probe {
        let exchange = try NoiseExchange()
        let attachment = try Descriptor.inMemory()
        let route = try Route(service: "a.b", version: "1", method: "m").bytes
        func frame(_ kind: ChannelHeader.Kind, _ body: [UInt8] = [], more: Bool = false, files: Int = 0) -> [UInt8] {
            var header = ChannelHeader(channel: ChannelID(), kind: kind, isFromProvider: false)
            header.messageID = 1
            header.hasMore = more
            header.descriptorCount = files
            let bytes = header.frame(carrying: body)[kindOffset...]
            return [(more ? Options.fullBody : .withDescriptors).rawValue, UInt8(bytes.count)] + bytes
        }
        let scripts: [[[UInt8]]] = [
            [[1, 0], frame(.call, route + [1]), frame(.send, route), frame(.acknowledgement)],
            [[1, 0], frame(.call, route, more: true), frame(.continuation, more: true), frame(.continuation, [2])],
            [[1, 0], frame(.wantDescriptors, [2]), frame(.call, route, files: 2)],
            [[0, 131], frame(.grantDescriptors), frame(.reply, more: true), frame(.cancel), frame(.failure, [3])],
            [[0, 2], frame(.refusal, [4]), frame(.goodbye)],
            [[1, 0], frame(.stream, route + [1]), frame(.itemCredit, [0x19, 1, 0])],
            [[0, 1], frame(.items, [1, 2]), frame(.progress, [0x82, 0xF9, 0x38, 0, 0x61, 0x61])],
        ]
        return Probe(name: "channel", seeds: scripts.map { Array($0.joined()) }) { bytes in
            var input = Input(bytes)
            let receiving = ChannelReceiving(isProvider: input.byte() & 1 != 0, keys: exchange, attachment: attachment)
            receiving.beginSending(input.byte(), route: route)
            for _ in 0..<mostFrames where !input.rest.isEmpty {
                try receiving.drain()
                let options = Options(rawValue: input.byte())
                let length = Int(input.byte())
                guard try receiving.deliver(input.take(length), options) else { return false }
            }
            try receiving.drain()
            return receiving.framesAccepted > 0
        }
    }

    private init(isProvider: Bool, keys: NoiseExchange, attachment: Descriptor) {
        end = ChannelEnd(id: ChannelID(), isProvider: isProvider, ciphers: keys.responderCiphers)
        sealer = keys.initiatorCiphers.sending
        self.attachment = attachment
    }

    /// Gives acknowledgements, credit and grants something to act on.
    private func beginSending(_ choice: UInt8, route: [UInt8]) {
        guard choice > 0 else { return }
        end.enqueue(
            OutgoingMessage(
                end.isProvider ? .reply : .call, id: 1, route: end.isProvider ? [] : route,
                body: EncodedValue([UInt8](repeating: 0, count: Int(choice & 7) * 50_000)),
                descriptors: choice & 128 == 0 ? [] : [attachment]))
    }

    private func drain() throws {
        while let frame = try end.nextFrame(now: Instant(nanoseconds: 0)) {
            try demand(frame.sequence == framesAnswered, "no nonce is used twice or skipped")
            framesAnswered += 1
        }
    }

    /// False once the channel is over.
    private func deliver(_ fields: [UInt8], _ options: Options) throws -> Bool {
        var clear = Frame.make(.channel, payload: end.id.bytes + fields)
        guard var header = try unlessRefused({ try clear.withUnsafeBytes { try ChannelHeader(Frame($0)) } }) else {
            return false
        }
        if !options.contains(.ownSequence) { header.sequence = framesAccepted }
        if options.contains(.fullBody) { clear += [UInt8](repeating: 9, count: 65_000) }
        let plain = Array(clear[header.bodyOffset...])
        var bytes = header.frame(
            carrying: Array(clear[ChannelHeader.size...]) + [UInt8](repeating: 0, count: Cipher.tagSize))
        let bound = Array(bytes[Frame.prefixSize..<header.bodyOffset])
        bytes.replaceSubrange(
            header.bodyOffset..., with: try sealer.seal(plain, nonce: .init(counter: header.sequence), bound: bound))
        let isChanged = options.contains(.changedOnTheWay)
        if isChanged { bytes[Frame.prefixSize + Int(header.timeout) % (bytes.count - Frame.prefixSize)] ^= 0x80 }
        let attached = options.contains(.withDescriptors) ? min(header.descriptorCount, Limits.descriptorsPerFrame) : 0
        end.withholdsCredit = options.contains(.creditWithheld)
        if options.contains(.withdrawal) { try end.withdraw(header.messageID) }

        let event = try unlessRefused {
            try bytes.withUnsafeBytes {
                let frame = Frame($0, descriptors: Array(repeating: attachment, count: attached))
                return try end.receive(frame, header: ChannelHeader(frame))
            }
        }
        guard let event else { return false }
        guard !isChanged, header.sequence == framesAccepted else {
            let sequence = try bytes.withUnsafeBytes { try ChannelHeader(Frame($0)).sequence }
            try demand(sequence < framesAccepted, "a changed or early frame closes the channel")
            guard case .nothing = event else { throw Finding(description: "A repeated frame had an effect.") }
            return true
        }
        framesAccepted += 1
        try demand(header.acknowledged <= framesAnswered + 1, "only frames that were sealed can be acknowledged")
        try check(event, header: header, plain: plain, options: options)
        return true
    }

    private func check(_ event: ChannelEnd.Event, header: ChannelHeader, plain: [UInt8], options: Options) throws {
        if header.kind.isWindowed { unfinished = (header.kind == .continuation ? unfinished : []) + plain }
        switch event {
        case .message(let message):
            try demand(
                message.body.array == unfinished && message.id == header.messageID, "a message is what was sealed")
            try demand(message.kind.isRequest == end.isProvider, "only a provider gets requests")
            try demand(message.descriptors.count <= Limits.attachmentsPerMessage, "attachments are bounded")
        case .roomWanted(let message, let count):
            try demand((1...Limits.attachmentsPerMessage).contains(count), "the room that is wanted is bounded")
            if !options.contains(.roomRefused) { try end.grantRoom(for: message) }
        case .progress(_, let note):
            try demand(
                (0...1).contains(note.fraction) && note.message.utf8.count <= Limits.progressTextBytes,
                "progress is within its bounds")
        default: try demand(!header.kind.isWindowed || header.hasMore, "a message's last frame delivers it")
        }
    }
}
