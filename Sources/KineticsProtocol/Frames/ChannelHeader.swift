import FoundationEssentials
import Glibc
import KineticsModel
import KineticsSystem

/// 128 random bits that name a channel, or one run of an app.
package struct RandomID: Hashable, Sendable, Codable {
    let high: UInt64
    let low: UInt64

    package init() { self = randomBytes(16).withUnsafeBytes { RandomID($0, at: 0) } }

    init(_ bytes: UnsafeRawBufferPointer, at offset: Int) {
        high = bytes.loadUnaligned(fromByteOffset: offset, as: UInt64.self)
        low = bytes.loadUnaligned(fromByteOffset: offset + 8, as: UInt64.self)
    }

    package init(from decoder: any Decoder) throws {
        let data = try decoder.singleValueContainer().decode(Data.self)
        guard data.count == 16 else { throw AppKineticsError.violation("an ID that is not 16 bytes long") }
        self = data.withUnsafeBytes { RandomID($0, at: 0) }
    }

    package func encode(to encoder: any Encoder) throws {
        var container = encoder.singleValueContainer()
        try container.encode(Data(bytes))
    }

    package var bytes: [UInt8] { withUnsafeBytes(of: (high, low), Array.init) }
}

package typealias ChannelID = RandomID

/// The clear part of a channel frame, which the broker routes by and the seal is bound to.
package struct ChannelHeader {
    package enum Kind: UInt8, Sendable {
        case handshake = 1
        case call, send, reply, failure, continuation
        case refusal, cancel, acknowledgement, wantDescriptors, grantDescriptors, goodbye
        case stream, items, itemCredit, progress

        /// Whether the frame needs credit. The rest never wait.
        package var isWindowed: Bool {
            switch self {
            case .call, .send, .reply, .failure, .continuation, .stream, .items: true
            default: false
            }
        }

        package var isRequest: Bool { self == .call || self == .send || self == .stream }
        /// Whether only a receiver that has offered the feature `streams` can read it.
        package var needsStreams: Bool { rawValue >= Kind.stream.rawValue }

        // The standard library's own, for a type with a raw value, are generic and stay so across modules.
        package static func == (left: Kind, right: Kind) -> Bool { left.rawValue == right.rawValue }
        package static func != (left: Kind, right: Kind) -> Bool { left.rawValue != right.rawValue }
    }

    /// With the frame's prefix, and without the route.
    package static let size: Int = 64

    package var channel: ChannelID
    package var kind: Kind
    package var isFromProvider: Bool
    package var hasMore: Bool = false
    /// The message asks that its receiver come to the front, which the idle lock has a say in.
    package var wantsForeground: Bool = false
    package var wantsProgress: Bool = false
    package var descriptorCount: Int = 0
    /// Milliseconds until the call's deadline, or zero for none.
    package var timeout: UInt32 = 0
    package var sequence: UInt64 = 0
    /// How many of the peer's frames have arrived.
    package var acknowledged: UInt64 = 0
    /// The peer may start a windowed frame while it has sent fewer windowed bytes than this.
    package var credit: UInt64 = 0
    package var messageID: UInt64 = 0
    /// Where the sealed body starts. The route lies between `size` and here.
    package private(set) var bodyOffset: Int = ChannelHeader.size

    package init(channel: ChannelID, kind: Kind, isFromProvider: Bool) {
        self.channel = channel
        self.kind = kind
        self.isFromProvider = isFromProvider
    }

    package init(_ frame: Frame) throws {
        let bytes = frame.bytes
        guard bytes.count >= Self.size, let kind = Kind(rawValue: bytes[24]) else {
            throw AppKineticsError.violation("a malformed channel header")
        }
        self.init(channel: ChannelID(bytes, at: 8), kind: kind, isFromProvider: bytes[25] & 1 != 0)
        hasMore = bytes[25] & 2 != 0
        wantsForeground = bytes[25] & 4 != 0
        wantsProgress = bytes[25] & 8 != 0
        descriptorCount = Int(bytes[26])
        timeout = bytes.loadUnaligned(fromByteOffset: 28, as: UInt32.self).bigEndian
        sequence = bytes.loadUnaligned(fromByteOffset: 32, as: UInt64.self).bigEndian
        acknowledged = bytes.loadUnaligned(fromByteOffset: 40, as: UInt64.self).bigEndian
        credit = bytes.loadUnaligned(fromByteOffset: 48, as: UInt64.self).bigEndian
        messageID = bytes.loadUnaligned(fromByteOffset: 56, as: UInt64.self).bigEndian
        for _ in 0..<(kind.isRequest ? 3 : 0) {
            bodyOffset += 1 + (bodyOffset < bytes.count ? Int(bytes[bodyOffset]) : 0)
        }
        guard bodyOffset <= bytes.count else { throw AppKineticsError.violation("a route that runs past its frame") }
    }

    package var isConsumersRequest: Bool { kind.isRequest && !isFromProvider }

    /// Descriptors count against the broker's limits, and only the broker knows who may come to the front.
    package var needsRelay: Bool { descriptorCount > 0 || wantsForeground }

    package func route(in frame: Frame) -> UnsafeRawBufferPointer {
        UnsafeRawBufferPointer(rebasing: frame.bytes[Self.size..<bodyOffset])
    }

    /// Fills the first `size` bytes of a frame that is as long as `frame`.
    package func write(into frame: UnsafeMutableRawBufferPointer) {
        Frame.writePrefix(.channel, into: frame)
        frame.storeBytes(of: channel.high, toByteOffset: 8, as: UInt64.self)
        frame.storeBytes(of: channel.low, toByteOffset: 16, as: UInt64.self)
        frame[24] = kind.rawValue
        frame[25] = (isFromProvider ? 1 : 0) | (hasMore ? 2 : 0) | (wantsForeground ? 4 : 0) | (wantsProgress ? 8 : 0)
        frame[26] = UInt8(descriptorCount)
        frame[27] = 0
        frame.storeBytes(of: timeout.bigEndian, toByteOffset: 28, as: UInt32.self)
        frame.storeBytes(of: sequence.bigEndian, toByteOffset: 32, as: UInt64.self)
        frame.storeBytes(of: acknowledged.bigEndian, toByteOffset: 40, as: UInt64.self)
        frame.storeBytes(of: credit.bigEndian, toByteOffset: 48, as: UInt64.self)
        frame.storeBytes(of: messageID.bigEndian, toByteOffset: 56, as: UInt64.self)
    }

    /// A frame with this header and a body that is not sealed here: a Noise handshake message.
    package func frame(carrying body: [UInt8]) -> [UInt8] {
        var frame = [UInt8](repeating: 0, count: Self.size) + body
        frame.withUnsafeMutableBytes(write)
        return frame
    }
}

/// What a request asks for.
package struct Route: Hashable, Sendable {
    package static let maximumSize: Int = 3 * 256

    package let service: ServiceKey
    package let method: String
    /// Service, version and method, each after a length byte.
    package let bytes: [UInt8]

    package init(service: String, version: String, method: String) throws {
        try Identifier.checkMethod(method)
        self.service = try ServiceKey(id: service, version: Version(version))
        self.method = method
        bytes = [service, version, method].flatMap { [UInt8($0.utf8.count)] + $0.utf8 }
    }

    package init(bytes: some Collection<UInt8>) throws {
        var rest = bytes[...]
        func next() throws -> String {
            guard let length = rest.popFirst().map(Int.init),
                let text = String(validating: rest.prefix(length), as: UTF8.self)
            else {
                throw AppKineticsError.violation("a malformed route")
            }
            rest = rest.dropFirst(length)
            return text
        }
        try self.init(service: next(), version: next(), method: next())
    }
}

extension [UInt8] {
    package func matches(_ other: UnsafeRawBufferPointer) -> Bool {
        guard count == other.count, let start = other.baseAddress else { return isEmpty && other.isEmpty }
        return memcmp(self, start, count) == 0
    }
}
