import Glibc
import KineticsModel
import KineticsSystem

/// Copies a home to one file. It needs no key, decrypts nothing, and writes nothing to the home's own disk.
package struct Backup: Sendable {
    package static let registryName: String = "registry.db"

    private let home: Home
    private let registry: RegistryCopy

    /// Use it under the home's lock, which must have been taken before the registry was copied.
    package init(home: Home, registry: RegistryCopy) {
        self.home = home
        self.registry = registry
    }

    /// Throws where the home lacks something that its apps need, so that a good backup is never replaced by a useless
    /// one.
    package func checkHomeIsWhole() throws {
        guard !registry.hasUnfinishedWork else {
            throw AppKineticsError(
                .notAllowed,
                "A reset or wipe was interrupted. The broker finishes it as it starts, so start that first.")
        }
        guard let gap = try registry.survey(of: home).gaps().first else { return }
        throw AppKineticsError(.damaged, "No backup was made, as it would not be whole. \(gap.cause)\nFix: \(gap.fix)")
    }

    /// An earlier backup at `path` is replaced only by a complete one. Returns the number of containers.
    package func write(to path: String, checkCancellation: () throws -> Void) throws -> Int {
        let isReplacing = try Files.isPresent(path)
        let names = try home.containerNames()
        if isReplacing { try checkMayReplace(path, isHomeEmpty: names.isEmpty) }
        let target = try Files.destination(of: path)
        try Files.checkWritableFolder(Path.parent(of: target))
        try Files.write(to: target, replacing: isReplacing, checkCancellation: checkCancellation) { file in
            let archive = try ArchiveWriter(file, isDevelopment: registry.isDevelopment)
            try archive.addFile(Self.registryName, from: registry.file, checkCancellation: checkCancellation)
            try archive.beginFolder("containers")
            for name in names {
                let snapshot = try ContainerSnapshot(
                    of: home.container(of: name), followingLinks: registry.trustedApps.contains(name),
                    spillingInto: Path.parent(of: target), checkCancellation: checkCancellation)
                try archive.beginFolder(name)
                try snapshot.write(to: archive, checkCancellation: checkCancellation)
                try archive.endFolder()
            }
            try archive.endFolder()
            for keyring in home.keyrings where try Files.isPresent(keyring) {
                try archive.addFile(
                    Path.name(of: keyring), from: Files.openRegularFile(keyring), checkCancellation: checkCancellation)
            }
            try archive.finish()
        }
        return names.count
    }

    private func checkMayReplace(_ path: String, isHomeEmpty: Bool) throws {
        guard let earlier = try? ArchiveReader(Files.openRegularFile(path)) else {
            throw AppKineticsError(.fileExists, "\(path.quoted) exists and is not a backup. Choose another name.")
        }
        // An empty home must not replace a backup that has data: a nightly backup may run between a reset and the
        // restore of that very file.
        guard isHomeEmpty, (try? earlier.hasContainers()) == true else { return }
        throw AppKineticsError(
            .fileExists,
            "This home is empty, and the backup \(path.quoted) is not. Choose another name, or remove it first.")
    }
}
