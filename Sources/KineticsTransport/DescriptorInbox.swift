import CLinux
import KineticsModel
import KineticsProtocol
import KineticsSystem

package enum WantedDescriptors {
    /// Any is a violation, at once, so that none waits here for a frame that is never finished.
    case nothing
    case files
    /// A control frame may also bring a socket. Only the broker is believed with those.
    case filesAndLanes
}

/// The descriptors that have arrived on a socket, until the frames that they belong to are whole.
///
/// A frame's descriptors are sent with its first byte. The kernel ends a read after such a byte, so each read
/// brings one batch at most, and batches pair off with frames in order.
struct DescriptorInbox {
    private let wanted: WantedDescriptors
    private var batches: [[Descriptor]] = []

    init(taking wanted: WantedDescriptors) { self.wanted = wanted }

    var batchCount: Int { batches.count }
    var descriptorCount: Int { batches.reduce(0) { $0 + $1.count } }

    /// One read. `hadDescriptors` says that it may have ended early because of them.
    mutating func read(_ socket: Descriptor, into buffer: UnsafeMutableRawBufferPointer) throws -> (
        count: Int, hadDescriptors: Bool
    ) {
        // There is room for all that can come, since the kernel would close the rest on this thread.
        try withUnsafeTemporaryAllocation(of: Int32.self, capacity: Int(AK_MAX_DESCRIPTORS)) { numbers in
            var arrived: Int32 = 0
            var isTruncated = false
            let count = ak_receive(
                socket.number, buffer.baseAddress, buffer.count, numbers.baseAddress, &arrived, &isTruncated)
            guard arrived > 0 || isTruncated else { return (count, false) }
            try add(numbers[..<Int(arrived)].map { Descriptor($0, name: "an attachment") }, isTruncated: isTruncated)
            return (count, true)
        }
    }

    mutating func claim(for frame: UnsafeRawBufferPointer) throws -> [Descriptor] {
        let announced = Int(frame[Frame.descriptorCountOffset])
        guard announced > 0 else { return [] }
        guard let batch = batches.first, batch.isEmpty || batch.count == announced else {
            throw AppKineticsError.violation("a frame without the descriptors that it announces")
        }
        batches.removeFirst()
        return wanted == .filesAndLanes && Frame(frame).kind != .control ? Self.onlyFiles(batch) : batch
    }

    mutating func removeAll() { batches = [] }

    private mutating func add(_ batch: [Descriptor], isTruncated: Bool) throws {
        guard wanted != .nothing, batch.count <= Limits.descriptorsPerFrame else {
            for descriptor in batch { descriptor.closeOnWorker() }
            throw AppKineticsError.violation("more descriptors than a frame may have here")
        }
        let taken = wanted == .filesAndLanes && !isTruncated ? batch : Self.onlyFiles(batch)
        // A truncated batch means that this process has run out of descriptors. That fails one message only.
        batches.append(isTruncated ? [] : taken)
    }

    /// Closing a socket can block, and holding one can keep a connection alive, so only files are taken.
    private static func onlyFiles(_ batch: [Descriptor]) -> [Descriptor] {
        if batch.allSatisfy({ (try? $0.status().isRegularFile) == true }) { return batch }
        for descriptor in batch { descriptor.closeOnWorker() }
        return (try? Array(repeating: .standIn(), count: batch.count)) ?? []
    }
}
