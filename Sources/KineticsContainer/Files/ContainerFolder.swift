import Glibc
import KineticsModel
import KineticsSystem

/// The folders in a container, and the lock on its names. Nothing here needs a key.
final class ContainerFolder: Sendable {
    static let rootName: String = "files"
    static let stagingName: String = "staging"
    /// Takes the place of the staging folder for new files, in a root that lies on another disk.
    static let innerStagingName: String = ".staging"
    static let walIndexPrefix: String = "wal-index-"

    let descriptor: Descriptor
    let path: String
    /// Whether the user may have made its root or its staging folder a link.
    private let followsLinks: Bool
    private let knownLocking: Guarded<FileLocking?> = Guarded(nil)

    init(_ path: String, followingLinks: Bool) throws {
        followsLinks = followingLinks
        self.path = path
        descriptor = try Files.openFolder(path)
    }

    /// The kind of lock that works on this file system. The root must exist.
    var locking: FileLocking {
        get throws {
            try knownLocking.withLock { known in
                let locking = try known ?? FileLocking(for: openRoot())
                known = locking
                return locking
            }
        }
    }

    func staging() throws -> Descriptor { try openMaking(Self.stagingName, in: descriptor) }

    /// Each use opens the folder anew, so the lock keeps out threads as well as processes.
    func locked<Result>(_ body: () throws -> Result) throws -> Result { try staging().locked(exclusively: true, body) }

    /// Opens the root of the secure files, which is made on first use. `isLocked` says whether the caller has the lock.
    func root(isLocked: Bool) throws -> Descriptor {
        if try !hasRoot {
            if isLocked {
                try makeRoot()
            } else {
                try locked(makeRoot)
            }
        }
        return try openRoot()
    }

    /// The folder in which entries are made, and to which they are moved for removal. It is on the same mount as the
    /// root, so that either takes one rename. Call it under the lock.
    func workFolder() throws -> Descriptor {
        let staging = try staging()
        let root = try root(isLocked: true)
        return try Files.canRename(from: staging, to: root) ? staging : openMaking(Self.innerStagingName, in: root)
    }

    /// Removes what killed processes left in a staging folder. A living process keeps a lock on its entries, so those
    /// stay. Call it under the lock.
    func sweep(_ folder: Descriptor) throws {
        for name in try Files.list(".", in: folder)
        where name.hasPrefix(Files.temporaryPrefix) || name.hasPrefix(Self.walIndexPrefix) {
            guard let inner = try? Files.open(name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, in: folder) else {
                PendingFile.removeIfAbandoned(name, in: folder)
                continue
            }
            if try inner.lock(wait: false) { try Files.remove(name, in: folder) }
        }
    }

    private var hasRoot: Bool {
        get throws { try Files.status("\(Self.rootName)/\(SecureFolder.idFile)", in: descriptor) != nil }
    }

    private func makeRoot() throws {
        guard try !hasRoot else { return }
        let subject = "\(path)/\(Self.rootName)".quoted
        try Files.checkIsNoBrokenLink("\(descriptor.shortPath)/\(Self.rootName)", calling: subject)
        // A disk that is not mounted leaves an empty folder, which must not be taken for a new store.
        guard try Files.status(Self.rootName, in: descriptor) == nil else {
            throw AppKineticsError(
                .damaged,
                "\(subject) lacks its file \(SecureFolder.idFile). If it stands for another disk, mount that. Otherwise restore it from a backup."
            )
        }
        try PendingFolder(in: staging()).place(as: Self.rootName, in: descriptor)
        try descriptor.sync()
    }

    private func openRoot() throws -> Descriptor { try openFolder(Self.rootName, in: descriptor) }

    private func openMaking(_ name: String, in parent: Descriptor) throws -> Descriptor {
        _ = try ignoring(EEXIST) { try Files.makeOneFolder(name, in: parent) }
        return try openFolder(name, in: parent)
    }

    private func openFolder(_ name: String, in parent: Descriptor) throws -> Descriptor {
        let subject = "\(name.quoted) in \(parent.name)"
        do {
            return try Files.open(
                name, O_RDONLY | O_DIRECTORY | (followsLinks ? 0 : O_NOFOLLOW), in: parent, calling: subject)
        } catch let error as AppKineticsError where !followsLinks && error.systemCode == ENOTDIR {
            throw AppKineticsError(
                .damaged,
                "The container \(path.quoted) has something else than a folder as \(name.quoted), and the links of a sandboxed app are not followed. Remove that, or wipe the app."
            )
        }
    }
}
