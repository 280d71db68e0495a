import KineticsContainer
import KineticsProtocol
import KineticsSystem

/// Readies attachments for the app that they go to.
///
/// The same user can reopen any descriptor for writing, so a confined app gets a copy, and never a stored file.
final class AttachmentPreparer: Sendable {
    private let broker: BrokerClient
    private let store: Guarded<FileStore?> = Guarded(nil)

    init(broker: BrokerClient) { self.broker = broker }

    /// Names the container, once it is open, in which copies are made. Nil says that it has been closed.
    func use(_ newStore: FileStore?) { store.withLock { $0 = newStore } }

    func prepare(_ attachments: [Attachment], for address: String) async throws -> [Attachment] {
        try Attachment.checkCount(attachments.count)
        guard try await broker.request(Resolve(address: address)).isConfined, let store = store.value else {
            return attachments
        }
        return try await Workers.run { checkCancellation in
            try attachments.map {
                Attachment(
                    name: $0.name, folder: $0.folder,
                    file: try store.makeTemporaryCopy(of: $0.file, checkCancellation: checkCancellation))
            }
        }
    }
}
