import KineticsProtocol
import KineticsSystem

// Messages pass through many hands, one at a time. As classes they cost one reference count there, not one an array.

/// A request or reply before it is cut into frames.
package final class OutgoingMessage: @unchecked Sendable {
    package let kind: ChannelHeader.Kind
    package let route: [UInt8]
    package let body: [UInt8]
    package let descriptors: [Descriptor]
    package let wantsForeground: Bool
    package var id: UInt64
    package var deadline: Instant = .never

    package init(
        _ kind: ChannelHeader.Kind, id: UInt64 = 0, route: [UInt8] = [], body: [UInt8], descriptors: [Descriptor] = [],
        wantsForeground: Bool = false
    ) {
        (self.kind, self.id, self.route, self.body) = (kind, id, route, body)
        (self.descriptors, self.wantsForeground) = (descriptors, wantsForeground)
    }
}

/// A request or reply put together from its frames.
package final class IncomingMessage: @unchecked Sendable {
    package let kind: ChannelHeader.Kind
    package let id: UInt64
    package let route: [UInt8]
    /// Milliseconds, or zero for no deadline.
    package let timeout: UInt32
    /// The code of the error with which the broker refuses it, or zero.
    package let mark: UInt8
    package let wantsForeground: Bool
    package internal(set) var body: [UInt8]
    package internal(set) var descriptors: [Descriptor] = []
    /// Whether a process on the way had no room for some of the descriptors.
    package internal(set) var lostDescriptors: Bool = false

    init(beginningWith header: ChannelHeader, mark: UInt8, route: [UInt8], body: [UInt8]) {
        (kind, id, timeout, wantsForeground) = (header.kind, header.messageID, header.timeout, header.wantsForeground)
        (self.mark, self.route, self.body) = (mark, route, body)
    }
}

/// A frame as it goes on the wire, and goes again unchanged until it is acknowledged.
package struct SealedFrame {
    package let bytes: [UInt8]
    package let descriptors: [Descriptor]
    package let sequence: UInt64
    let isWindowed: Bool
    /// The message that this frame completes, or zero.
    let completedMessage: UInt64
}
