import FoundationEssentials
import KineticsChannel
import KineticsContainer
import KineticsProtocol
import KineticsSystem

/// A file in a request or a reply. It stays sealed, and is opened only as it is read.
///
/// ```swift
/// for attachment in request.attachments {
///     try await app.files.keep(attachment, at: "Inbox/\(attachment.name)")
/// }
/// ```
///
/// It is a snapshot: changing or removing the original does not affect it. One that was received can be sent on.
public struct Attachment: Sendable {
    private static let blocksInFlight: Int = 3

    /// A file name, with no folder in it. Two attachments of one message may have the same.
    public let name: String
    /// Where a GD sender had it. It is the sender's word, and never to be followed as a path.
    package var folder: String?
    package let file: SealedFile
    private let lease: DescriptorLease?

    package init(name: String, folder: String? = nil, file: SealedFile) {
        self.init(name: name, folder: folder, file: file, lease: nil)
    }

    init(name: String, folder: String?, file: SealedFile, lease: DescriptorLease?) {
        self.name = name
        self.folder = folder
        self.file = file
        self.lease = lease
    }

    package static func checkCount(_ count: Int) throws {
        guard count <= Limits.attachmentsPerMessage else {
            throw AppKineticsError(
                .limitExceeded,
                "A message can have \(Limits.attachmentsPerMessage) attachments, and this one has \(count). Send them in several."
            )
        }
    }

    package func renamed(_ newName: String) throws -> Attachment {
        _ = try SecurePath("").appending(newName)
        return Attachment(name: newName, folder: folder, file: file, lease: lease)
    }

    /// The length in bytes.
    public var size: Int { file.size }

    /// The whole contents, in memory. For a large file use ``blocks``.
    public func data() async throws -> Data { try await read(at: 0, count: size) }

    /// Up to `count` bytes from `offset` on. It throws `damaged` rather than return anything that was changed.
    public func read(at offset: Int, count: Int) async throws -> Data {
        guard offset >= 0, count >= 0 else {
            throw AppKineticsError(.invalidArgument, "The offset and the count must not be negative.")
        }
        return try await Workers.run { _ in try self.file.data(at: offset, count: count) }
    }

    /// The contents a megabyte at a time.
    ///
    /// ```swift
    /// for try await block in attachment.blocks { hash.update(block) }
    /// ```
    public var blocks: AsyncThrowingStream<Data, any Error> {
        let reads = Guarded<(next: Int, started: [Task<Data, any Error>])>((0, []))
        return AsyncThrowingStream {
            let oldest = reads.withLock { reads in
                // Reading ahead keeps the cipher busy while a block is on its way to the caller.
                while reads.started.isEmpty || (reads.started.count < Self.blocksInFlight && reads.next < size) {
                    reads.started.append(Task { [offset = reads.next] in try await read(at: offset, count: 1 << 20) })
                    reads.next += 1 << 20
                }
                return reads.started.removeFirst()
            }
            let block = try await oldest.value
            return block.isEmpty ? nil : block
        }
    }
}
