import KineticsSystem

/// Somewhere to write frames, in order. The logic of channels and of routing knows no more of a socket than this.
package protocol Transport: AnyObject {
    /// The frame is copied. `mark` is for the broker alone: see `Frame.mark`.
    func send(_ frame: UnsafeRawBufferPointer, descriptors: [Descriptor], mark: UInt8)
}

extension Transport {
    @inline(__always) package func send(_ frame: [UInt8], descriptors: [Descriptor] = []) {
        frame.withUnsafeBytes { send($0, descriptors: descriptors, mark: 0) }
    }

    /// Notices hold only IDs and short texts, which always encode.
    package func notify(_ notice: some Notice) {
        for frame in (try? ControlMessage(notice).frames()) ?? [] { send(frame) }
    }
}
