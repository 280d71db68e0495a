import KineticsProtocol
import KineticsSystem

// Messages are classes so that passing one on costs one reference count, and not one for each of its arrays.

/// A request, a reply or some items, before it is cut into frames.
package final class OutgoingMessage {
    package let kind: ChannelHeader.Kind
    package let route: [UInt8]
    package let body: EncodedValue
    package let descriptors: [Descriptor]
    package let wantsForeground: Bool
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    package var id: UInt64
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    package var deadline: Instant = .never
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    var wantsProgress: Bool = false

    package init(
        _ kind: ChannelHeader.Kind, id: UInt64 = 0, route: [UInt8] = [], body: EncodedValue,
        descriptors: [Descriptor] = [],
        wantsForeground: Bool = false
    ) {
        self.kind = kind
        self.id = id
        self.route = route
        self.body = body
        self.descriptors = descriptors
        self.wantsForeground = wantsForeground
    }

    var needsRelay: Bool { wantsForeground || !descriptors.isEmpty }
}

/// A request, a reply or some items, put together from its frames.
package final class IncomingMessage: Sendable {
    package let kind: ChannelHeader.Kind
    package let id: UInt64
    package let route: [UInt8]
    /// Milliseconds, or zero for no deadline.
    package let timeout: UInt32
    /// The code of the error with which the broker refuses it, or zero.
    package let mark: UInt8
    package let wantsForeground: Bool
    package let wantsProgress: Bool
    package let body: ByteBuffer
    package let descriptors: [Descriptor]
    /// Whether a process on the way had no room for some of the descriptors.
    package let lostDescriptors: Bool

    init(_ parts: consuming Inbox.Parts) {
        kind = parts.header.kind
        id = parts.header.messageID
        timeout = parts.header.timeout
        wantsForeground = parts.header.wantsForeground
        wantsProgress = parts.header.wantsProgress
        mark = parts.mark
        route = parts.route
        body = parts.body
        descriptors = parts.descriptors
        lostDescriptors = parts.lostDescriptors
    }
}

/// A frame as it goes on the wire, and goes again unchanged until it is acknowledged.
package struct SealedFrame {
    package let bytes: ByteBuffer
    package let descriptors: [Descriptor]
    package let sequence: UInt64
    let isWindowed: Bool
    /// See `ChannelHeader.needsRelay`.
    let needsRelay: Bool
    /// The message that this frame completes, or zero.
    let completedMessage: UInt64
}

extension Transport {
    func send(_ frame: SealedFrame) {
        if frame.descriptors.isEmpty {
            send(keeping: frame.bytes)
        } else {
            frame.bytes.withUnsafeBytes { send($0, descriptors: frame.descriptors, mark: 0) }
        }
    }
}
