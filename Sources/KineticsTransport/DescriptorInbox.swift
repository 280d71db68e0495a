import CLinux
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The descriptors that have arrived on a socket, until the frames that they belong to are whole.
///
/// A frame's descriptors are sent with its first byte. The kernel ends a read after such a byte, so each read
/// brings one batch at most, and batches pair off with frames in order.
struct DescriptorInbox {
    /// Whether a control frame may bring a socket. Only the broker is believed with those.
    private let takesLanes: Bool
    private var batches: [[Descriptor]] = []

    init(takesLanes: Bool) { self.takesLanes = takesLanes }

    var batchCount: Int { batches.count }
    var descriptorCount: Int { batches.reduce(0) { $0 + $1.count } }

    /// One read. `hadDescriptors` says that it may have ended early because of them.
    mutating func read(_ socket: Descriptor, into buffer: UnsafeMutableRawBufferPointer) -> (
        count: Int, hadDescriptors: Bool
    ) {
        withUnsafeTemporaryAllocation(of: Int32.self, capacity: Limits.descriptorsPerFrame) { numbers in
            var arrived: Int32 = 0
            var isTruncated = false
            let count = ak_receive(
                socket.number, buffer.baseAddress, buffer.count, numbers.baseAddress, &arrived, &isTruncated)
            guard arrived > 0 || isTruncated else { return (count, false) }
            let batch = numbers[..<Int(arrived)].map { Descriptor($0, name: "an attachment") }
            let taken = takesLanes && !isTruncated ? batch : Self.onlyFiles(batch)
            // A truncated batch means that this process has run out of descriptors. That fails one message only.
            batches.append(isTruncated ? [] : taken)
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
        return takesLanes && Frame(frame).kind != .control ? Self.onlyFiles(batch) : batch
    }

    mutating func removeAll() { batches = [] }

    /// Closing a socket can block, and holding one can keep a connection alive, so only files are taken.
    private static func onlyFiles(_ batch: [Descriptor]) -> [Descriptor] {
        if batch.allSatisfy({ (try? $0.status().isRegularFile) == true }) { return batch }
        for descriptor in batch { descriptor.closeOnWorker() }
        return (try? Array(repeating: .standIn(), count: batch.count)) ?? []
    }
}
