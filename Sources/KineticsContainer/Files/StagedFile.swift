import Glibc
import KineticsModel
import KineticsSystem

/// New contents on their way to a path in a container. Nobody sees them until `commit`.
package final class StagedFile: @unchecked Sendable {
    let header: FileHeader
    private let file: PendingFile
    private let path: SecurePath
    private let store: FileStore
    private var sealer: SealingWriter?

    init(for path: SecurePath, header: FileHeader, in store: FileStore) throws {
        self.header = header
        self.path = path
        self.store = store
        file = try store.reporting("write", path) {
            try store.locked { try PendingFile(in: store.sweptWorkFolder(), calling: path.subject) }
        }
        try header.write(to: file.descriptor, wrappingKey: store.currentKeys.wrapping)
    }

    var descriptor: Descriptor { file.descriptor }

    /// For a sealed file.
    package var writer: SealingWriter {
        get throws {
            let writer = try sealer ?? SealingWriter(descriptor, key: header.key)
            sealer = writer
            return writer
        }
    }

    /// Stores the file, making its folders. `mayReplace` gets what is at the path now, under the store's lock, and
    /// throws to keep it. Nothing can stop the change once that and `checkCancellation` have passed.
    package func commit(checkCancellation: () throws -> Void = {}, mayReplace: (FileStatus?) throws -> Void = { _ in })
        throws
    {
        _ = try sealer.take()?.finish()
        try descriptor.sync()
        try checkCancellation()
        try store.reporting("write", path) {
            let folder = try store.locked {
                try store.place(at: path) { entry in
                    try mayReplace(entry.status())
                    try entry.prepare()
                    try file.place(as: entry.stored, in: entry.folder, replacing: true)
                }
            }
            try folder.sync()
        }
    }

    /// Stores the file in a folder that nobody else can see yet, and that its maker will sync.
    func commit(at entry: SecureFolder.Entry) throws {
        try descriptor.sync()
        try entry.prepare()
        try file.place(as: entry.stored, in: entry.folder, replacing: false)
    }

    /// For `mayReplace`.
    package static func refuseToReplace(_ existing: FileStatus?) throws {
        if existing != nil { throw AppKineticsError(errno: EEXIST, "write") }
    }
}
