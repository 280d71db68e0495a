import Glibc
import KineticsModel
import KineticsSystem

/// Fills an empty home from a backup.
///
/// The backup is unpacked and checked in a workspace, and one rename commits it. Before that, an interruption leaves
/// only the workspace, which the next operation clears. After it, the next process to open the home finishes the work.
package struct Restoration: Sendable {
    private let home: Home

    package init(home: Home) { self.home = home }

    private var workspace: String { home.data + "/backup-work" }
    private var committed: String { home.data + "/restoring" }
    /// Where the workspace's containers lie if the home's are on another disk.
    private var containersOnOtherDisk: String { "\(home.containers)/.\(Path.name(of: workspace))" }

    /// Whether a restore has been committed and not yet finished.
    package var isPending: Bool { get throws { try Files.isPresent(committed) } }

    /// Whether a broker of release 0.1.0 could finish what has been prepared.
    package var suitsFirstRelease: Bool { get throws { try !Files.isPresent(containersOnOtherDisk) } }

    /// Unpacks and checks a backup, under the home's lock. A running broker passes `expectingDevelopment`, since it can
    /// take only a backup of its own kind of home. The descriptor keeps the command line of release 0.1.0 out of the
    /// workspace until it is closed.
    package func prepare(from path: String, expectingDevelopment: Bool?, checkCancellation: () throws -> Void) throws
        -> Descriptor
    {
        try checkIsEmpty()
        let archive = try ArchiveReader(Files.open(path, O_RDONLY))
        guard archive.isDevelopment == expectingDevelopment ?? archive.isDevelopment else {
            throw AppKineticsError(
                .notAllowed,
                "The backup is of a \(archive.isDevelopment ? "development" : "real") home, and this home is not one. Restore it into the same kind."
            )
        }
        try Files.makeFolder(workspace)
        let folder = try Files.openFolder(workspace)
        try claim(folder)
        do {
            try home.makeContainersFolder(in: workspace)
            try archive.extract(into: folder, checkCancellation: checkCancellation)
            try checkCancellation()
        } catch {
            try? removeWorkspace()
            throw error
        }
        return folder
    }

    /// Call it under the home's lock.
    package func commit() throws {
        try checkIsEmpty()
        try Files.rename(workspace, to: committed)
        try Files.syncFolder(home.data)
    }

    /// Removes what a restore that was never committed has left, or a backup of release 0.1.0.
    package func discardWorkspace() throws {
        guard let folder = try ignoring(ENOENT, body: { try Files.openFolder(workspace) }) else { return }
        try claim(folder)
        try withExtendedLifetime(folder, removeWorkspace)
    }

    /// Moves a committed restore into place. The caller must hold the data folder's `flock`, which a running broker
    /// never releases. If it is interrupted, the next call carries on.
    ///
    /// Under release 0.1.0 a home could gain new data before its restore was finished. In that case the restored data
    /// is set aside, and this returns the folder that holds it.
    @discardableResult
    package func finish() throws -> String? {
        guard try isPending else { return nil }
        let containers = committed + "/containers"
        if try Files.isPresent(home.keyrings[0]),
            try [containers, committed + "/keyring"].contains(where: Files.isPresent)
        {
            let place = try home.makeSetAsideFolder()
            try Files.rename(committed, to: place)
            return place
        }
        // The lock state is discarded, because a delegate that has outlived the last broker may hold the key of another
        // keyring.
        if try Files.isPresent(home.run) { try Files.remove(home.volatileFolder() + "/lock") }
        try Files.makeFolder(home.containers)
        if try Files.isPresent(containers) { try Home.moveContainers(from: containers, to: home.containers) }
        try Files.remove(containersOnOtherDisk)
        try Files.remove(containers)
        try Files.syncFolder(committed)
        for keyring in home.keyrings { try FileTree.move("\(committed)/\(Path.name(of: keyring))", to: keyring) }
        let registry = "\(committed)/\(Backup.registryName)"
        if try Files.isPresent(registry) {
            try displaceRegistry()
            try FileTree.move(registry, to: home.registry)
        }
        try Files.remove(committed)
        try Files.syncFolder(home.data)
        return nil
    }

    /// Renames the present registry out of the way. The WAL is renamed first, so that after an interruption the next
    /// attempt picks the same name for the database.
    private func displaceRegistry() throws {
        var number = 1
        var place: String { "\(home.data)/\(Path.numbered("before-restore-" + Backup.registryName, number))" }
        while try Files.status(place, followLinks: false) != nil { number += 1 }
        for suffix in ["-wal", ""] where try Files.status(home.registry + suffix, followLinks: false) != nil {
            try Files.rename(home.registry + suffix, to: place + suffix)
            try Files.syncFolder(home.data)
        }
    }

    private func claim(_ workspace: Descriptor) throws {
        guard try workspace.lock(wait: false) else { throw HomeLock.refusal("Another backup or restore is running.") }
    }

    private func removeWorkspace() throws {
        if try !isPending { try Files.remove(containersOnOtherDisk) }
        try Files.remove(workspace)
    }

    private func checkIsEmpty() throws {
        for keyring in home.keyrings { try Files.checkIsNoBrokenLink(keyring) }
        guard try home.keyrings.contains(where: Files.isPresent) || isPending || !home.containerNames().isEmpty else {
            return
        }
        throw AppKineticsError(
            .fileExists,
            "This home already has data, and a restore replaces nothing.\nSet its data aside with: appkinetics reset")
    }
}
