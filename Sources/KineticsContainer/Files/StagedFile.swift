import CLinux
import Glibc
import KineticsCrypto
import KineticsModel
import KineticsSystem

/// New contents on their way to a path. Nobody sees them until `commit`, and they are removed if it never comes.
package final class StagedFile: @unchecked Sendable {
    let descriptor: Descriptor
    let header: FileHeader
    private let path: SecurePath
    private let store: FileStore
    private let staging: Descriptor
    private let name: String = Files.temporaryName()
    /// Held while the file is in the making, to tell other processes that its writer is alive.
    private let liveness: Descriptor
    private var sealer: SealingWriter?

    init(for path: SecurePath, header: FileHeader, in store: FileStore) throws {
        let (staging, name) = (try store.staging(), name)
        liveness = try store.reporting("write", path) {
            try store.locked {
                // Whatever nobody holds was left by a process that was killed.
                for other in try Files.list(".", in: staging)
                where (try? Files.open(other, O_RDONLY, in: staging).lock(wait: false)) == true {
                    try Files.remove(other, in: staging)
                }
                let file = try Files.open(name, O_RDWR | O_CREAT | O_EXCL, in: staging)
                try file.lock(wait: true)
                return file
            }
        }
        descriptor = try store.reporting("write", path) {
            try Files.open(name, O_RDWR, in: staging, calling: path.subject)
        }
        (self.header, self.path, self.store, self.staging) = (header, path, store, staging)
        try header.write(to: descriptor, wrappingKey: store.currentKeys.wrapping)
    }

    deinit { try? Files.remove(name, in: staging) }

    /// For a sealed file.
    package var writer: SealingWriter {
        get throws {
            let writer = try sealer ?? SealingWriter(descriptor, key: header.key)
            sealer = writer
            return writer
        }
    }

    /// `mayReplace` gets what is at the path now, under the store's lock, and throws to keep it.
    package func commit(makingFolders: Bool = true, mayReplace: (FileStatus?) throws -> Void = { _ in }) throws {
        _ = try sealer.take()?.finish()
        try descriptor.sync()
        try store.reporting("write", path) {
            let folder = try store.locked {
                let entry = try store.entry(at: path, makingFolders: makingFolders)
                try mayReplace(entry.status())
                try entry.receive(name, from: staging)
                return entry.folder
            }
            try folder.sync()
        }
        flock(liveness.number, LOCK_UN)
    }

    /// For `mayReplace`.
    package static func refuseToReplace(_ existing: FileStatus?) throws {
        if existing != nil { throw AppKineticsError(errno: EEXIST, "write") }
    }
}
