import Glibc
import KineticsModel
import KineticsSystem

/// Copies a home to one file and back. It needs no key, and nothing is decrypted.
package struct Backup: Sendable {
    package static let registryName: String = "registry.db"
    private static let keyringNames: [String] = ["keyring", "keyring.copy"]

    private let home: Home

    package init(home: Home) { self.home = home }

    /// Complete and checked, and waiting to be moved into place.
    private var pendingRestore: String { home.data + "/restoring" }

    /// A folder in the home that is this process's alone until the descriptor is closed. What a killed process left in it goes.
    package func claimWorkspace() throws -> (path: String, lock: Descriptor) {
        let path = home.data + "/backup-work"
        try Files.makePrivateFolder(home.data)
        try Files.makePrivateFolder(path)
        let lock = try Files.openFolder(path)
        guard try lock.lock(wait: false) else {
            throw AppKineticsError(.notAllowed, "Another backup or restore is running. Wait for it to end.")
        }
        try clear(path)
        return (path, lock)
    }

    package func clear(_ workspace: String) throws {
        for name in try Files.list(workspace) { try Files.remove("\(workspace)/\(name)") }
    }

    /// `workspace` holds a copy of the registry. An earlier backup at `path` is replaced only by a complete one.
    /// Returns the number of containers.
    package func write(to path: String, workspace: String, isDevelopment: Bool, checkCancellation: () throws -> Void)
        throws -> Int
    {
        guard try Files.status(path) == nil || (try? ArchiveReader(Files.openRegularFile(path))) != nil else {
            throw AppKineticsError(.fileExists, "\(path.quoted) exists and is not a backup. Choose another name.")
        }
        try Files.checkWritableFolder(Path.parent(of: path))
        let (folder, staged) = (try Files.openFolder(Path.parent(of: path)), Files.temporaryName())
        defer { try? Files.remove(staged, in: folder) }
        let archive = try ArchiveWriter(
            Files.open(staged, O_WRONLY | O_CREAT | O_EXCL, in: folder, calling: path.quoted),
            isDevelopment: isDevelopment)
        func add(_ name: String, in parent: String) throws {
            guard let file = try ignoring(ENOENT, body: { try Files.openRegularFile("\(parent)/\(name)") }) else {
                return
            }
            try archive.addFile(
                name, from: file, modified: file.status().raw.st_mtim, checkCancellation: checkCancellation)
        }
        try add(Self.registryName, in: workspace)
        try archive.beginFolder("containers")
        var count = 0
        for name in try Files.list(home.containers) {
            guard
                let container = try ignoring(ENOENT, ENOTDIR, body: { try Files.openFolder(home.container(of: name)) })
            else { continue }
            try archive.beginFolder(name)
            try ContainerSnapshot(of: container, holding: Files.openFolder(workspace)).write(
                to: archive, checkCancellation: checkCancellation)
            try archive.endFolder()
            count += 1
        }
        try archive.endFolder()
        // Last, so that it is there for every container.
        for name in Self.keyringNames { try add(name, in: home.data) }
        try archive.finish()
        try Files.rename(staged, to: Path.name(of: path), in: folder)
        try folder.sync()
        return count
    }

    /// Unpacks and checks a backup beside the home's data. `expectingDevelopment` is what a running broker needs it to be.
    package func prepareRestore(
        from path: String, workspace: String, expectingDevelopment: Bool?, checkCancellation: () throws -> Void
    ) throws {
        try checkIsEmpty()
        let archive = try ArchiveReader(Files.open(path, O_RDONLY))
        guard archive.isDevelopment == expectingDevelopment ?? archive.isDevelopment else {
            throw AppKineticsError(
                .notAllowed,
                "The backup is of a \(archive.isDevelopment ? "development" : "real") home, and this home is not one. Restore it into the same kind."
            )
        }
        try Files.makeFolder(workspace + "/unpacked")
        try archive.extract(into: Files.openFolder(workspace + "/unpacked"), checkCancellation: checkCancellation)
        try checkIsEmpty()
        try Files.rename(workspace + "/unpacked", to: pendingRestore)
    }

    /// Moves a prepared restore into place. Only the holder of the data folder's lock may; if it is interrupted, the
    /// next one carries on.
    package func finishRestore() throws {
        guard try Files.isPresent(pendingRestore) else { return }
        // The containers go first. Nothing but an empty folder gives way to them.
        for name in ["containers"] + Self.keyringNames + [Self.registryName]
        where try Files.isPresent("\(pendingRestore)/\(name)") {
            if name == Self.registryName {
                for old in [name, name + "-wal"] where try Files.isPresent("\(home.data)/\(old)") {
                    try Files.rename("\(home.data)/\(old)", to: "\(home.data)/before-restore-\(old)")
                }
            }
            try Files.rename("\(pendingRestore)/\(name)", to: "\(home.data)/\(name)")
        }
        try Files.remove(pendingRestore)
        try Files.openFolder(home.data).sync()
    }

    private func checkIsEmpty() throws {
        guard
            try (Self.keyringNames.map { "\(home.data)/\($0)" } + [pendingRestore]).contains(where: Files.isPresent)
                || ignoring(ENOENT, body: { try Files.list(home.containers) })?.isEmpty == false
        else { return }
        throw AppKineticsError(
            .fileExists,
            "This home already has data, and a restore replaces nothing.\nSet its data aside with: appkinetics reset")
    }
}
