import Glibc
import KineticsModel
import KineticsSystem

/// Destroys a container. The key goes first, so that what an interruption leaves cannot be read. It needs no free space,
/// and doing it again does the rest.
package struct ContainerWipe: Sendable {
    private static let keyNames: [String] = ["key", "background", "identity"]

    private let container: Container
    private let followsLinks: Bool

    /// With `followingLinks`, a link in the container stands for what it names. A confined app must not be able to aim
    /// its own wipe at another's files.
    package init(_ container: Container, followingLinks: Bool) {
        self.container = container
        followsLinks = followingLinks
    }

    private var folder: String { container.folder }

    /// Throws where the key lies on a disk that is not there.
    package func checkIsReachable() throws {
        try Files.checkIsNoBrokenLink(Path.parent(of: folder))
        try Files.checkIsNoBrokenLink(folder)
        if followsLinks { try Files.checkIsNoBrokenLink(folder + "/key") }
    }

    /// It throws where anything is left, also behind a link that it may not follow.
    package func run() throws {
        let unfollowed = followsLinks ? [] : (try? container.links().map(Files.destination)) ?? []
        // If a key resists, removing the folder tries it again and reports why.
        for name in Self.keyNames { try? destroyKey(at: "\(folder)/\(name)") }
        try? Files.syncFolder(folder)
        let root = "\(folder)/\(ContainerFolder.rootName)"
        let distantRoot = (try? Files.destination(of: root)) ?? root
        let isRootThere = try followsLinks && Files.isPresent("\(root)/\(SecureFolder.idFile)")
        if isRootThere {
            try emptyIfLink(root, last: SecureFolder.idFile) {
                StoredName.isWellFormed($0) || $0.hasPrefix(StoredName.nameFilePrefix + StoredName.hashedPrefix)
                    || $0 == ContainerFolder.innerStagingName
            }
        }
        try emptyIfLink(folder, last: ContainerFolder.rootName) {
            Self.keyNames.contains($0) || $0 == ContainerFolder.stagingName
        }
        try Files.remove(folder)
        try Files.syncFolder(Path.parent(of: folder))
        if followsLinks, distantRoot != root, !isRootThere {
            throw AppKineticsError(
                .ioError,
                "The key of \(container.bundleID) is destroyed, but its files were not found at \(distantRoot.quoted). If that disk is not mounted, remove them from it yourself."
            )
        }
        guard !unfollowed.isEmpty else { return }
        throw AppKineticsError(
            .notAllowed,
            "The container of \(container.bundleID) is gone, but it had links, and those of an app that is confined or not registered are not followed. If you made them, remove what they named yourself: \(unfollowed.prefix(5).map(\.quoted).joined(separator: ", "))"
        )
    }

    private func destroyKey(at path: String) throws {
        let target = (try? Files.destination(of: path)) ?? path
        // The app may have put anything in a key's place.
        let isKey = target == path || (followsLinks && (try? Container.isKeyFile(target)) == true)
        if isKey, let slot = try? Files.open(target, O_WRONLY | O_NOFOLLOW | O_NONBLOCK),
            let status = try? slot.status(),
            status.isRegularFile, status.raw.st_nlink == 1
        {
            // A copy-on-write file system may have no room for this, and would keep the old blocks anyway.
            try? slot.write([UInt8](repeating: 0, count: min(status.size, 4096)))
            try? slot.sync()
        }
        // The link goes first, as one that leads nowhere would look like a disk that is not mounted.
        try Files.remove(path)
        if isKey { try Files.remove(target) }
    }

    /// The folder that a link names may be a whole disk, or hold other things too. Only a container's own entries go.
    private func emptyIfLink(_ path: String, last: String, isOurs: (String) -> Bool) throws {
        let target = try Files.destination(of: path)
        guard target != path, try Files.isPresent(target) else { return }
        for name in try Files.list(target).filter(isOurs) + [last] { try Files.remove("\(target)/\(name)") }
        try Files.syncFolder(target)
        let whole = try Path.resolved(target)
        try Files.remove(path)
        rmdir(try whole.cString())
    }
}
