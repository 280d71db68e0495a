import CLinux
import Glibc
import KineticsModel
import KineticsSystem

/// Copies a home to one file. It needs no key, decrypts nothing, and writes nothing to the home's own disk.
package struct Backup: Sendable {
    package struct Outcome: Sendable {
        /// It is not the one that was asked for where an incomplete backup would have replaced another.
        package fileprivate(set) var path: String
        package fileprivate(set) var containers: Int = 0
        /// By sandboxed app, how many entries that cannot be its data were left out.
        package fileprivate(set) var strays: [String: Int] = [:]
        /// By sandboxed app, why its container is not in the backup.
        package fileprivate(set) var omissions: [String: String] = [:]
    }

    package static let registryName: String = "registry.db"

    private static let incompleteSuffix: String = ".incomplete"

    private let home: Home
    private let registry: RegistryCopy

    /// Use it under the home's lock, which must have been taken before the registry was copied.
    package init(home: Home, registry: RegistryCopy) {
        self.home = home
        self.registry = registry
    }

    /// Throws where the home lacks something that its apps need, so that a good backup is never replaced by a useless
    /// one. A sandboxed app must not be able to stop the backup of others, so what only it lacks is returned, by app.
    package func checkHomeIsWhole() throws -> [String: String] {
        guard !registry.hasUnfinishedWork else {
            throw AppKineticsError(
                .notAllowed,
                "A reset or wipe was interrupted. The broker finishes it as it starts, so start that first.")
        }
        var omissions: [String: String] = [:]
        for gap in try registry.survey(of: home).gaps() {
            guard let app = gap.sandboxedApp else {
                throw AppKineticsError(
                    .damaged, "No backup was made, as it would not be whole. \(gap.cause)\nFix: \(gap.fix)")
            }
            omissions[app] = gap.cause
        }
        return omissions
    }

    /// An earlier backup at `path` is replaced only by a complete one.
    package func write(
        to path: String, omitting omissions: [String: String] = [:], checkCancellation: () throws -> Void
    )
        throws -> Outcome
    {
        let isReplacing = try Files.isPresent(path)
        let names = try home.containerNames()
        if isReplacing { try checkMayReplace(path, isHomeEmpty: names.isEmpty) }
        var target = try Files.destination(of: path)
        let folder = Path.parent(of: target)
        try Files.checkWritableFolder(folder)
        var outcome = Outcome(path: path, omissions: omissions)
        let file = try PendingFile(in: Files.open(folder, AK_O_PATH | O_DIRECTORY), calling: path.quoted)
        let archive = try ArchiveWriter(file.descriptor, isDevelopment: registry.isDevelopment)
        try archive.addFile(Self.registryName, from: registry.file, checkCancellation: checkCancellation)
        try archive.beginFolder("containers")
        for name in names where omissions[name] == nil {
            try add(name, to: archive, spillingInto: folder, noting: &outcome, checkCancellation: checkCancellation)
        }
        try archive.endFolder()
        for keyring in home.keyrings where try Files.isPresent(keyring) {
            try archive.addFile(
                Path.name(of: keyring), from: Files.openRegularFile(keyring), checkCancellation: checkCancellation)
        }
        try archive.finish()
        if isReplacing, !outcome.omissions.isEmpty {
            target += Self.incompleteSuffix
            outcome.path = target
            if try Files.isPresent(target) { try checkMayReplace(target, isHomeEmpty: false) }
        }
        try file.commit(as: Path.name(of: target), replacing: isReplacing, checkCancellation: checkCancellation)
        return outcome
    }

    private func add(
        _ name: String, to archive: ArchiveWriter, spillingInto folder: String, noting outcome: inout Outcome,
        checkCancellation: () throws -> Void
    ) throws {
        let otherTrust: ContainerSnapshot.Trust = registry.trustedApps.contains(name) ? .trusted : .confined
        let trust = registry.sandboxedApps.contains(name) ? .sandboxed : otherTrust
        let snapshot: ContainerSnapshot
        do {
            snapshot = try ContainerSnapshot(
                of: home.container(of: name), trust: trust, spillingInto: folder, checkCancellation: checkCancellation)
        } catch let error as AppKineticsError where trust == .sandboxed && error.code != .cancelled {
            outcome.omissions[name] = error.message
            return
        }
        try archive.beginFolder(name)
        try snapshot.write(to: archive, checkCancellation: checkCancellation)
        try archive.endFolder()
        outcome.containers += 1
        if snapshot.strays > 0 { outcome.strays[name] = snapshot.strays }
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
