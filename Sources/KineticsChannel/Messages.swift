import KineticsSystem
import KineticsWire

/// A request or reply before it is cut into frames.
package struct OutgoingMessage: Sendable {
    package var kind: ChannelHeader.Kind
    package var id: UInt64
    package var route: [UInt8]
    package var body: [UInt8]
    package var descriptors: [Descriptor]
    package var deadline: Instant
    package var wantsForeground: Bool = false

    package init(
        _ kind: ChannelHeader.Kind, id: UInt64 = 0, route: [UInt8] = [], body: [UInt8], descriptors: [Descriptor] = [],
        deadline: Instant = .never
    ) {
        (self.kind, self.id, self.route, self.body, self.descriptors, self.deadline) = (
            kind, id, route, body, descriptors, deadline
        )
    }
}

/// A request or reply put together from its frames.
package struct IncomingMessage: Sendable {
    package let kind: ChannelHeader.Kind
    package let id: UInt64
    package let route: [UInt8]
    /// Milliseconds, or zero for no deadline.
    package let timeout: UInt32
    /// The code of the error with which the broker refuses it, or zero.
    package let mark: UInt8
    package let wantsForeground: Bool
    package var body: [UInt8]
    package var descriptors: [Descriptor] = []
    /// Whether a process on the way had no room for some of the descriptors.
    package var lostDescriptors: Bool = false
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
