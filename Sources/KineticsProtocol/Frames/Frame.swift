import KineticsModel
import KineticsSystem

/// The unit that crosses a socket: an eight-byte prefix and a payload. docs/reference/protocol.md has the layout.
///
/// It borrows its bytes, so it must not outlive the call that it is passed to.
package struct Frame {
    package enum Kind: UInt8 {
        case hello = 1
        case handshake, control, controlPart, channel

        // As for `ChannelHeader.Kind`, the standard library's own would stay generic.
        package static func == (left: Kind, right: Kind) -> Bool { left.rawValue == right.rawValue }
    }

    package static let prefixSize: Int = 8
    /// A channel frame with the longest route and body.
    package static let maximumSize: Int = ChannelHeader.size + Route.maximumSize + Limits.sealedBytesPerFrame
    package static let descriptorCountOffset: Int = 5
    package static let markOffset: Int = 6

    /// The whole frame, prefix included.
    package let bytes: UnsafeRawBufferPointer
    /// Empty where they were lost on the way, which a channel header then shows.
    package var descriptors: [Descriptor]
    /// The code of the error with which policy refuses this request, or zero.
    package var mark: UInt8

    package init(_ bytes: UnsafeRawBufferPointer, descriptors: [Descriptor] = []) {
        self.bytes = bytes
        self.descriptors = descriptors
        mark = bytes.count > Self.markOffset ? bytes[Self.markOffset] : 0
    }

    package var kind: Kind? { Kind(rawValue: bytes[4]) }
    package var payload: UnsafeRawBufferPointer { UnsafeRawBufferPointer(rebasing: bytes[Self.prefixSize...]) }

    package static func make(_ kind: Kind, payload: some Collection<UInt8>) -> [UInt8] {
        var frame = [UInt8](repeating: 0, count: prefixSize) + payload
        frame.withUnsafeMutableBytes { writePrefix(kind, into: $0) }
        return frame
    }

    static func writePrefix(_ kind: Kind, into frame: UnsafeMutableRawBufferPointer) {
        frame.storeBytes(of: (UInt64(frame.count) << 32 | UInt64(kind.rawValue) << 24).bigEndian, as: UInt64.self)
    }

    /// The size of the frame at the start of `input`, or nil until all of it is there.
    package static func completeSize(in input: UnsafeRawBufferPointer) throws -> Int? {
        guard input.count >= prefixSize else { return nil }
        let size = Int(input.loadUnaligned(as: UInt32.self).bigEndian)
        guard size >= prefixSize, size <= maximumSize else {
            throw AppKineticsError.violation("a frame of \(size) bytes")
        }
        return size <= input.count ? size : nil
    }
}

extension AppKineticsError {
    package static func violation(_ what: String) -> AppKineticsError {
        AppKineticsError(.protocolViolation, "The peer broke the wire protocol by sending \(what).")
    }
}
