import Glibc
import KineticsSystem

/// A folder that is being filled, in a staging folder. It is removed unless it is placed.
final class PendingFolder {
    let descriptor: Descriptor
    private let staging: Descriptor
    private let name: String = Files.temporaryName()

    /// Call it under the store's lock. With `copying`, the folder starts with hard links to all of that folder's files.
    init(in staging: Descriptor, copying original: String? = nil) throws {
        self.staging = staging
        do {
            if let original {
                try FileTree.copy(original, to: "\(staging.shortPath)/\(name)")
            } else {
                try Files.makeOneFolder(name, in: staging)
            }
            descriptor = try Files.openEntry(name, O_RDONLY | O_DIRECTORY, in: staging)
        } catch {
            try? Files.remove(name, in: staging)
            throw error
        }
        // The lock tells other processes that its maker is alive.
        try descriptor.lock(wait: true)
        if original == nil { try SecureFolder.giveID(to: descriptor) }
    }

    deinit { try? Files.remove(name, in: staging) }

    func place(as target: String, in folder: Descriptor) throws {
        try systemCall("make a folder") { renameat(staging.number, name, folder.number, target) }
    }
}
