import Glibc
import KineticsModel
import KineticsSystem

/// New contents on their way to a path in a container. Nobody sees them until `commit`.
package final class StagedFile: Sendable {
    private struct State {
        let file: PendingFile
        var writer: SealingWriter?
    }

    let header: FileHeader
    let descriptor: Descriptor
    private let path: SecurePath
    private let store: FileStore
    private let state: Guarded<State>

    init(for path: SecurePath, header: FileHeader, in store: FileStore) throws {
        self.header = header
        self.path = path
        self.store = store
        let file = try store.reporting("write", path) {
            try store.locked { try PendingFile(in: store.sweptWorkFolder(), calling: path.subject) }
        }
        descriptor = file.descriptor
        state = Guarded(State(file: file))
        try header.write(to: descriptor, wrappingKey: store.currentKeys.wrapping)
    }

    /// Adds what `fill` writes to a sealed file. `fill` must not keep the writer.
    package func write(_ fill: (SealingWriter) throws -> Void) throws {
        try state.withLock { state in
            let writer = try state.writer ?? SealingWriter(descriptor, key: header.key)
            state.writer = writer
            try fill(writer)
        }
    }

    /// Stores the file, making its folders. `mayReplace` gets what is at the path now, under the store's lock, and
    /// throws to keep it. Nothing can stop the change once that and `checkCancellation` have passed.
    package func commit(checkCancellation: () throws -> Void = {}, mayReplace: (FileStatus?) throws -> Void = { _ in })
        throws
    {
        _ = try state.withLock { try $0.writer.take()?.finish() }
        try descriptor.sync()
        try checkCancellation()
        try store.reporting("write", path) {
            let folder = try store.locked {
                try store.place(at: path) { entry in
                    try mayReplace(entry.status())
                    try entry.prepare()
                    try state.withLock { try $0.file.place(as: entry.stored, in: entry.folder, replacing: true) }
                }
            }
            try folder.sync()
        }
    }

    /// Stores the file in a folder that nobody else can see yet, and that its maker will sync.
    func commit(at entry: SecureFolder.Entry) throws {
        try descriptor.sync()
        try entry.prepare()
        try state.withLock { try $0.file.place(as: entry.stored, in: entry.folder, replacing: false) }
    }

    /// Pass this as `mayReplace` to fail if the path is taken.
    package static func refuseToReplace(_ existing: FileStatus?) throws {
        if existing != nil { throw AppKineticsError(errno: EEXIST, "write") }
    }
}
