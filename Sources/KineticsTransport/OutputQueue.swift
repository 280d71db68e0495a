import CLinux
import Glibc
import KineticsProtocol
import KineticsSystem

/// The frames and descriptors that a socket has yet to take.
struct OutputQueue {
    private struct Parcel {
        /// Where the frame starts, counted from the start of the stream.
        let position: Int
        let descriptors: [Descriptor]
        /// A lane is only an offer, so its notice goes without the socket rather than hold up the frames behind it.
        let isDispensable: Bool
    }

    private(set) var writtenBytes: Int = 0
    private(set) var queuedDescriptors: Int = 0
    /// These come before all of `bytes`.
    private var kept: KeptFrames = KeptFrames()
    private var bytes: [UInt8] = []
    /// How much of `bytes` has been written.
    private var offset: Int = 0
    private var parcels: Queue<Parcel> = Queue()

    var queuedBytes: Int { kept.byteCount + bytes.count - offset }
    /// How many go with the next write.
    var nextDescriptors: Int { nextParcel?.descriptors.count ?? 0 }

    private var endPosition: Int { writtenBytes + queuedBytes }
    private var nextParcel: Parcel? { parcels.first.flatMap { $0.position == writtenBytes ? $0 : nil } }

    mutating func append(
        _ frame: UnsafeRawBufferPointer, descriptors: [Descriptor], mark: UInt8, using pool: BufferPool
    ) {
        if !descriptors.isEmpty {
            let isDispensable = Frame(frame).kind == .control
            parcels.append(Parcel(position: endPosition, descriptors: descriptors, isDispensable: isDispensable))
            queuedDescriptors += descriptors.count
        }
        if bytes.isEmpty { bytes = pool.take() }
        let start = bytes.count
        bytes.append(contentsOf: frame.assumingMemoryBound(to: UInt8.self))
        bytes[start + Frame.descriptorCountOffset] = UInt8(descriptors.count)
        bytes[start + Frame.markOffset] = mark
    }

    mutating func append(keeping frame: ByteBuffer, using pool: BufferPool) {
        if frame.count >= KeptFrames.smallest, bytes.isEmpty {
            kept.append(frame)
        } else {
            frame.withUnsafeBytes { append($0, descriptors: [], mark: 0, using: pool) }
        }
    }

    /// One write, which stops before the next frame that has descriptors. Returns its `errno`, or zero.
    mutating func write(to socket: Descriptor) -> Int32 {
        if kept.byteCount > 0 {
            // The write after this one meets any error again.
            writeKept(to: socket)
            return 0
        }
        let numbers = nextParcel?.descriptors.map(\.number) ?? []
        let following = numbers.isEmpty ? parcels.first : parcels.second
        let length = (following?.position ?? endPosition) - writtenBytes
        let count = bytes.withUnsafeBytes {
            ak_send(socket.number, $0.baseAddress?.advanced(by: offset), length, numbers, Int32(numbers.count))
        }
        guard count >= 0 else { return errno }
        if !numbers.isEmpty {
            parcels.popFirst()
            queuedDescriptors -= numbers.count
        }
        offset += count
        writtenBytes += count
        return 0
    }

    /// Takes the descriptors off the next frame, if it can do without them.
    mutating func dispenseWithDescriptors() -> Bool {
        guard let parcel = nextParcel, parcel.isDispensable else { return false }
        parcels.popFirst()
        queuedDescriptors -= parcel.descriptors.count
        bytes[offset + Frame.descriptorCountOffset] = 0
        return true
    }

    /// Frees what has been written, once that is most of it.
    mutating func compact() {
        guard offset * 2 >= bytes.count else { return }
        bytes.removeFirst(offset)
        offset = 0
    }

    /// What is dropped counts as written.
    mutating func removeAll(returningTo pool: BufferPool) {
        writtenBytes = endPosition
        pool.recycle(&bytes)
        offset = 0
        if kept.byteCount > 0 { kept = KeptFrames() }
        if queuedDescriptors > 0 {
            parcels = Queue()
            queuedDescriptors = 0
        }
    }

    /// Whatever the socket does not take goes to the front of `bytes`, of which nothing has been written yet.
    private mutating func writeKept(to socket: Descriptor) {
        let keptBytes = kept.byteCount
        let length = (parcels.first?.position ?? endPosition) - writtenBytes - keptBytes
        let (written, rest) = bytes.withUnsafeBytes {
            kept.write(to: socket, before: UnsafeRawBufferPointer(rebasing: $0[..<length]))
        }
        bytes.insert(contentsOf: rest, at: 0)
        offset = max(0, written - keptBytes)
        writtenBytes += written
    }
}
