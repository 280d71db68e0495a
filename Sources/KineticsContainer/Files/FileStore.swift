import FoundationEssentials
import Glibc
import KineticsCrypto
import KineticsModel
import KineticsSystem

/// A container's secure files. Every method blocks, and any number of threads and processes may use one at once.
///
/// New contents are made in a staging folder, synced, and renamed into place, so a reader or a crash sees the old
/// file or the new. Changes to names take a short lock on the staging folder; reading takes none.
package final class FileStore: Sendable {
    package struct Attributes: Sendable {
        package let name: String
        package let isFolder: Bool
        package let size: Int
        package let modified: Date

        fileprivate init(name: String, size: Int, status: FileStatus) {
            let time = status.raw.st_mtim
            (self.name, isFolder, self.size) = (name, status.isFolder, size)
            modified = Date(timeIntervalSince1970: Double(time.tv_sec) + Double(time.tv_nsec) / 1e9)
        }
    }

    struct Keys {
        let wrapping: Secret
        let names: DeterministicCipher
    }

    static let rootName: String = "files"

    private let container: Descriptor
    private let keys: Guarded<Result<Keys, AppKineticsError>>

    package init(folder: String, key: ContainerKey) throws {
        container = try Files.openFolder(folder)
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

    /// What a folder holds, in the byte order of the names.
    package func list(_ path: SecurePath) throws -> [Attributes] {
        try reporting("list", path) {
            try folder(at: path.names[...]).contents().compactMap { try attributes(of: $1, named: $0) }.sorted {
                $0.name.utf8.lexicographicallyPrecedes($1.name.utf8)
            }
        }
    }

    /// With `intermediates`, missing parents are made and a folder that is already there is no error.
    package func makeFolder(_ path: SecurePath, intermediates: Bool) throws {
        try reporting("make", path) {
            if !intermediates, try path.names.isEmpty || entry(at: path).status() != nil {
                throw AppKineticsError(errno: EEXIST, "make")
            }
            _ = try locked { try folder(at: path.names[...], making: true) }
        }
    }

    /// Renames a file or a folder in one step. Only a file can be replaced, and only by a file.
    package func move(_ path: SecurePath, to target: SecurePath, replacing: Bool = false) throws {
        // Finding the two ends may have to make the root, which takes the lock.
        _ = try folder(at: [])
        let folders = try locked {
            let source = try reporting("move", path) { try entry(at: path) }
            guard let moved = try source.status() else { throw AppKineticsError(errno: ENOENT, "move \(path.subject)") }
            return try reporting("move onto", target) {
                let destination = try entry(at: target)
                if let existing = try destination.status() {
                    guard replacing, !existing.isFolder, !moved.isFolder else {
                        throw AppKineticsError(errno: EEXIST, "move")
                    }
                    if existing.isSameFile(as: moved) { return [Descriptor]() }
                }
                try destination.receive(source.stored, from: source.folder)
                try source.forgetName()
                return [destination.folder, source.folder]
            }
        }
        for folder in folders { try folder.sync() }
    }

    /// Copies a file, or a folder with all in it, to a name that is free.
    package func copy(_ path: SecurePath, to target: SecurePath, checkCancellation: () throws -> Void = {}) throws {
        guard let source = try attributes(of: path) else {
            throw AppKineticsError(errno: ENOENT, "copy \(path.subject)")
        }
        guard try reporting("copy onto", target, { try entry(at: target).status() }) == nil else {
            throw AppKineticsError(errno: EEXIST, "copy onto \(target.subject)")
        }
        guard source.isFolder else {
            return try keep(open(path), at: target, replacing: false, checkCancellation: checkCancellation)
        }
        guard !target.isInside(path) else {
            throw AppKineticsError(.invalidPath, "A folder cannot be copied into itself. Choose a place outside it.")
        }
        try makeFolder(target, intermediates: false)
        for child in try list(path) {
            try copy(path.appending(child.name), to: target.appending(child.name), checkCancellation: checkCancellation)
        }
    }

    /// Removes a file, or a folder with all in it.
    package func remove(_ path: SecurePath) throws {
        try reporting("remove", path) {
            let (entry, staging, name) = (try entry(at: path), try staging(), Files.temporaryName())
            try locked {
                try systemCall("rename") { renameat(entry.folder.number, entry.stored, staging.number, name) }
                try entry.forgetName()
                try Files.remove(name, in: staging)
            }
            try entry.folder.sync()
        }
    }

    // MARK: Finding and placing

    var currentKeys: Keys { get throws { try keys.value.get() } }

    /// With `makingFolders`, call it under the lock.
    func entry(at path: SecurePath, makingFolders: Bool = false) throws -> SecureFolder.Entry {
        guard let name = path.names.last else { throw AppKineticsError(errno: EISDIR, "use the root") }
        return try folder(at: path.names.dropLast(), making: makingFolders).entry(name)
    }

    private func folder(at names: ArraySlice<String>, making: Bool = false) throws -> SecureFolder {
        let cipher = try currentKeys.names
        if try Files.status(Self.rootName, in: container) == nil {
            try making ? makeRoot() : locked(makeRoot)
        }
        return try names.reduce(SecureFolder(Files.openFolder(Self.rootName, in: container), cipher: cipher)) {
            parent, name in
            if making, case let entry = try parent.entry(name), try entry.status() == nil {
                try withNewFolder { try entry.receive($0, from: $1) }
                try parent.descriptor.sync()
            }
            return try parent.child(name)
        }
    }

    private func makeRoot() throws {
        guard try Files.status(Self.rootName, in: container) == nil else { return }
        try withNewFolder { name, staging in
            try systemCall("rename") { renameat(staging.number, name, container.number, Self.rootName) }
        }
        try container.sync()
    }

    private func withNewFolder(_ place: (_ name: String, _ staging: Descriptor) throws -> Void) throws {
        let (staging, name) = (try staging(), Files.temporaryName())
        defer { try? Files.remove(name, in: staging) }
        try SecureFolder.prepare(at: "\(staging.shortPath)/\(name)")
        try place(name, staging)
    }

    func staging() throws -> Descriptor {
        _ = try currentKeys
        _ = try ignoring(EEXIST) {
            try systemCall("make a folder in the container") { mkdirat(container.number, "staging", 0o700) }
        }
        return try Files.openFolder("staging", in: container)
    }

    /// Each use opens the folder anew, so the lock keeps out threads as well as processes.
    func locked<Result>(_ body: () throws -> Result) throws -> Result { try staging().locked(exclusively: true, body) }

    /// Words a system error in terms of the path that the app knows.
    func reporting<Result>(_ verb: String, _ path: SecurePath, _ body: () throws -> Result) throws -> Result {
        do {
            return try body()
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
