import FoundationEssentials
import Glibc
import KineticsCrypto
import KineticsModel
import KineticsSystem

/// A container's secure files. Every method blocks, and any number of threads and processes may use one at once.
///
/// New files and folders are made aside, synced, and put in place in one step, so a reader or a crash sees the old
/// state or the new. Changes to names take a short lock on the staging folder; reading takes none.
package final class FileStore: Sendable {
    package struct Attributes: Sendable {
        package let name: String
        package let isFolder: Bool
        package let size: Int
        package let modified: Date

        fileprivate init(name: String, size: Int, status: FileStatus) {
            let time = status.raw.st_mtim
            self.name = name
            isFolder = status.isFolder
            self.size = size
            modified = Date(timeIntervalSince1970: Double(time.tv_sec) + Double(time.tv_nsec) / 1e9)
        }
    }

    struct Keys {
        let wrapping: Secret
        let names: DeterministicCipher
    }

    let container: ContainerFolder
    private let keys: Guarded<Result<Keys, AppKineticsError>>

    package init(folder: String, key: ContainerKey, followingLinks: Bool = true) throws {
        container = try ContainerFolder(folder, followingLinks: followingLinks)
        let names = try key.secret.derive("AppKinetics file names", count: DeterministicCipher.keySize)
        keys = Guarded(
            .success(
                Keys(wrapping: try key.secret.derive("AppKinetics file keys"), names: DeterministicCipher(key: names))))
    }

    /// Drops the keys. From now on every operation throws `reason`.
    package func close(because reason: AppKineticsError) { keys.withLock { $0 = .failure(reason) } }

    // MARK: Names

    /// Nil where nothing is there.
    package func attributes(of path: SecurePath) throws -> Attributes? {
        try ignoring(ENOENT, ENOTDIR) {
            try reporting("examine", path) {
                guard let name = path.names.last else {
                    return Attributes(name: "", size: 0, status: try folder(at: []).descriptor.status())
                }
                return try attributes(of: entry(at: path), named: name)
            }
        } ?? nil
    }

    /// Where a file's or a folder's encrypted form lies.
    package func pathOnDisk(of path: SecurePath) throws -> String {
        try reporting("find", path) {
            guard !path.names.isEmpty else { return try Files.readLink(folder(at: []).descriptor.shortPath) }
            let entry = try entry(at: path)
            return try withExtendedLifetime(entry) { try Path.resolved(entry.path) }
        }
    }

    /// What a folder holds, in the byte order of the names. `noteStray` gets the path on disk of each entry that
    /// something other than the app has put there.
    package func list(_ path: SecurePath, noteStray: (String) -> Void = { _ in }) throws -> [Attributes] {
        try reporting("list", path) {
            let entries = try folder(at: path.names[...]).contents(noteStray: noteStray)
            return try entries.compactMap { try attributes(of: $1, named: $0) }.sorted {
                $0.name.utf8.lexicographicallyPrecedes($1.name.utf8)
            }
        }
    }

    /// With `intermediates`, missing parents are made and a folder that is already there is no error.
    package func makeFolder(_ path: SecurePath, intermediates: Bool) throws {
        try reporting("make", path) {
            try locked {
                _ = try container.root(isLocked: true)
                if !intermediates, try path.names.isEmpty || entry(at: path).status() != nil {
                    throw AppKineticsError(errno: EEXIST, "make")
                }
                try withFolder(at: path.names[...]) { _ in }
            }
        }
    }

    /// Renames a file or a folder in one step. Only a file can be replaced, and only by a file.
    package func move(_ path: SecurePath, to target: SecurePath, replacing: Bool = false) throws {
        try locked {
            _ = try container.root(isLocked: true)
            let source = try reporting("move", path) { try entry(at: path) }
            guard let moved = try source.status() else { throw AppKineticsError(errno: ENOENT, "move \(path.subject)") }
            try reporting("move onto", target) {
                let destination = try entry(at: target)
                if let existing = try destination.status() {
                    guard replacing, !existing.isFolder, !moved.isFolder else {
                        throw AppKineticsError(errno: EEXIST, "move")
                    }
                    if target.isInside(path) { return }
                }
                try move(source, to: destination)
            }
        }
    }

    /// Copies a file, or a folder with all in it, to a name that is free. The copy appears whole or not at all.
    package func copy(_ path: SecurePath, to target: SecurePath, checkCancellation: () throws -> Void = {}) throws {
        guard let source = try attributes(of: path) else {
            throw AppKineticsError(errno: ENOENT, "copy \(path.subject)")
        }
        try reporting("copy onto", target) { try StagedFile.refuseToReplace(entry(at: target).status()) }
        guard source.isFolder else {
            try keep(open(path), at: target, replacing: false, checkCancellation: checkCancellation)
            return
        }
        guard !target.isInside(path) else {
            throw AppKineticsError(.invalidPath, "A folder cannot be copied into itself. Choose a place outside it.")
        }
        try reporting("copy onto", target) {
            let copy = try locked { try PendingFolder(in: sweptWorkFolder()) }
            try fill(copy.descriptor, standingFor: target, from: path, checkCancellation: checkCancellation)
            try checkCancellation()
            try locked {
                let destination = try entry(at: target)
                try StagedFile.refuseToReplace(destination.status())
                try place(copy, at: destination)
            }
        }
    }

    /// Removes a file, or a folder with all in it.
    package func remove(_ path: SecurePath) throws {
        try reporting("remove", path) {
            try locked {
                let staging = try sweptWorkFolder()
                try entry(at: path).remove(through: staging)
            }
        }
    }

    private func move(_ source: SecureFolder.Entry, to destination: SecureFolder.Entry) throws {
        try destination.prepare()
        let renamed = try ignoring(EXDEV) {
            try systemCall("rename") {
                renameat(source.folder.number, source.stored, destination.folder.number, destination.stored)
            }
        }
        guard renamed != nil else {
            // overlayfs cannot rename a folder that a lower layer has. An interruption here leaves it in both places.
            let staging = try sweptWorkFolder()
            try place(PendingFolder(in: staging, copying: source.path), at: destination)
            try source.remove(through: staging)
            return
        }
        try destination.folder.sync()
        try source.folder.sync()
        try source.forgetName()
    }

    private func fill(
        _ descriptor: Descriptor, standingFor target: SecurePath, from source: SecurePath,
        checkCancellation: () throws -> Void
    ) throws {
        let folder = try SecureFolder(descriptor, cipher: currentKeys.names)
        for child in try list(source) {
            let entry = try folder.entry(child.name)
            let original = try source.appending(child.name)
            let copy = try target.appending(child.name)
            if child.isFolder {
                let inner = try makeChild(at: entry)
                try fill(inner, standingFor: copy, from: original, checkCancellation: checkCancellation)
            } else if !isLog(original) {
                try stageCopy(of: open(original), for: copy, checkCancellation: checkCancellation).commit(at: entry)
            }
        }
        try descriptor.sync()
    }

    // MARK: Finding and placing

    var currentKeys: Keys { get throws { try keys.value.get() } }

    func entry(at path: SecurePath) throws -> SecureFolder.Entry {
        guard let name = path.names.last else { throw AppKineticsError(errno: EISDIR, "use the root") }
        return try folder(at: path.names.dropLast()).entry(name)
    }

    /// Has `put` fill the entry at a path, and returns the folder to sync. Call it under the lock.
    func place(at path: SecurePath, _ put: (SecureFolder.Entry) throws -> Void) throws -> Descriptor {
        guard let name = path.names.last else { throw AppKineticsError(errno: EISDIR, "use the root") }
        return try withFolder(at: path.names.dropLast()) { try put($0.entry(name)) }
    }

    private func folder(at names: ArraySlice<String>) throws -> SecureFolder {
        let cipher = try currentKeys.names
        return try names.reduce(SecureFolder(container.root(isLocked: false), cipher: cipher)) { try $0.child($1) }
    }

    /// Runs `body` with a folder. Those that are missing are made, and appear together with what `body` puts in them.
    /// Call it under the lock.
    @discardableResult
    private func withFolder(at names: ArraySlice<String>, _ body: (SecureFolder) throws -> Void) throws -> Descriptor {
        let cipher = try currentKeys.names
        var folder = try SecureFolder(container.root(isLocked: true), cipher: cipher)
        var missing = names
        while let name = missing.first, try folder.entry(name).status() != nil {
            folder = try folder.child(name)
            missing.removeFirst()
        }
        guard let top = try missing.popFirst().map(folder.entry) else {
            try body(folder)
            return folder.descriptor
        }
        let pending = try PendingFolder(in: container.workFolder())
        folder = try SecureFolder(pending.descriptor, cipher: cipher)
        for name in missing { folder = try SecureFolder(makeChild(at: folder.entry(name)), cipher: cipher) }
        try body(folder)
        try folder.descriptor.sync()
        try place(pending, at: top)
        return folder.descriptor
    }

    /// Makes a folder inside one that is still pending.
    private func makeChild(at entry: SecureFolder.Entry) throws -> Descriptor {
        try entry.prepare()
        try Files.makeFolder(entry.path)
        let child = try entry.openFolder()
        try SecureFolder.giveID(to: child)
        return child
    }

    private func place(_ folder: PendingFolder, at entry: SecureFolder.Entry) throws {
        try entry.prepare()
        try folder.place(as: entry.stored, in: entry.folder)
        try entry.folder.sync()
    }

    func staging() throws -> Descriptor {
        _ = try currentKeys
        return try container.staging()
    }

    /// Call it under the lock.
    func sweptWorkFolder() throws -> Descriptor {
        let folder = try container.workFolder()
        try container.sweep(folder)
        return folder
    }

    func locked<Result>(_ body: () throws -> Result) throws -> Result {
        _ = try currentKeys
        return try container.locked(body)
    }

    /// Rewrites a system error so that it names the path that the app knows, and not the encrypted one.
    func reporting<Result>(_ verb: String, _ path: SecurePath, _ body: () throws -> Result) throws -> Result {
        do {
            return try body()
        } catch let error as AppKineticsError where error.systemCode == ENAMETOOLONG {
            throw AppKineticsError(
                .invalidPath,
                "Cannot \(verb) \(path.subject): this file system has short names, as eCryptfs does, and cannot store a name of 65 to 160 bytes. Use one of up to 64."
            )
        } catch let error as AppKineticsError where error.systemCode == ELOOP {
            throw AppKineticsError(
                .invalidPath,
                "Cannot \(verb) \(path.subject): there is a link among the ciphertext in \(container.path.quoted). Put what it names in its place, and link the whole folder \"files\" instead."
            )
        } catch let error as AppKineticsError where error.systemCode != 0 {
            throw AppKineticsError(errno: error.systemCode, "\(verb) \(path.subject)")
        }
    }

    private func attributes(of entry: SecureFolder.Entry, named name: String) throws -> Attributes? {
        guard let status = try entry.status() else { return nil }
        // A file that cannot be read must still be listed, so that it can be removed.
        let size = status.isFolder ? 0 : (try? content(of: entry, flags: O_RDONLY, calling: name).size) ?? 0
        return Attributes(name: name, size: size, status: status)
    }
}
