import CLinux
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

    // MARK: Reading

    package func open(_ path: SecurePath) throws -> SealedFile {
        try reporting("read", path) {
            let entry = try entry(at: path)
            let file = Descriptor(
                try systemCall("open") {
                    openat(entry.folder.number, entry.stored, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
                }, name: path.subject)
            let header = try FileHeader.read(from: file, wrappingKey: currentKeys.wrapping)
            return try SealedFile(
                descriptor: file, key: header.key, size: SealedFile.plainSize(ofStored: file.status().size) ?? -1)
        }
    }

    /// Nil where nothing is there.
    package func attributes(of path: SecurePath) throws -> Attributes? {
        try ignoring(ENOENT, ENOTDIR) {
            try reporting("examine", path) {
                guard let name = path.names.last else {
                    return Self.attributes(named: "", try folder(at: []).descriptor.status())
                }
                return try entry(at: path).status().map { Self.attributes(named: name, $0) }
            }
        } ?? nil
    }

    /// What a folder holds, in the byte order of the names.
    package func list(_ path: SecurePath) throws -> [Attributes] {
        try reporting("list", path) {
            try folder(at: path.names[...]).contents()
                .compactMap { name, entry in try entry.status().map { Self.attributes(named: name, $0) } }
                .sorted { $0.name.utf8.lexicographicallyPrecedes($1.name.utf8) }
        }
    }

    // MARK: Writing

    /// Stores what `fill` writes, making folders as needed. If anything throws, the old file stays.
    package func write(to path: SecurePath, replacing: Bool = true, _ fill: (SealingWriter) throws -> Void) throws {
        try store(at: path, key: .random(), replacing: replacing) { file, key in
            let writer = try SealingWriter(file, key: key)
            try fill(writer)
            _ = try writer.finish()
        }
    }

    /// Stores a copy of a sealed file without opening it: only its key is wrapped anew.
    package func keep(
        _ source: SealedFile, at path: SecurePath, replacing: Bool = true, checkCancellation: () throws -> Void = {}
    ) throws {
        try store(at: path, key: source.key, replacing: replacing) { file, _ in
            try source.copyChunks(to: file, startWriteback: true, checkCancellation: checkCancellation)
        }
    }

    /// Seals what `fill` writes into a file with no name.
    package func makeTemporary(_ fill: (SealingWriter) throws -> Void) throws -> SealedFile {
        let writer = try SealingWriter(Files.openUnnamed(in: staging()), key: .random())
        try fill(writer)
        return try writer.finish()
    }

    /// A copy with no name, for a receiver that must not be able to reach the original.
    package func makeTemporaryCopy(of source: SealedFile, checkCancellation: () throws -> Void) throws -> SealedFile {
        let file = try Files.openUnnamed(in: staging())
        try source.copyChunks(to: file, startWriteback: false, checkCancellation: checkCancellation)
        return try SealedFile(descriptor: file, key: source.key, size: source.size)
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

    private func store(at path: SecurePath, key: Secret, replacing: Bool, _ fill: (Descriptor, Secret) throws -> Void)
        throws
    {
        let (staging, name) = (try staging(), Files.temporaryName())
        // The lock on the staged file tells other processes that its writer is alive.
        let file = try reporting("write", path) {
            try locked {
                try sweep(staging)
                let file = Descriptor(
                    try systemCall("create") {
                        openat(staging.number, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0o600)
                    }, name: path.subject)
                try file.lock(wait: true)
                return file
            }
        }
        defer { withExtendedLifetime(file) { try? Files.remove(name, in: staging) } }
        try FileHeader(layout: .sealed, key: key).write(to: file, wrappingKey: currentKeys.wrapping)
        try fill(file, key)
        try file.sync()
        try reporting("write", path) {
            let folder = try locked {
                let entry = try entry(at: path, makingFolders: true)
                try entry.receive(name, from: staging, replacing: replacing)
                return entry.folder
            }
            try folder.sync()
        }
    }

    /// Removes what killed processes left half-written. Call it under the lock.
    private func sweep(_ staging: Descriptor) throws {
        for name in try Files.list(".", in: staging)
        where (try? Files.open(name, O_RDONLY, in: staging).lock(wait: false)) == true {
            try Files.remove(name, in: staging)
        }
    }

    /// With `makingFolders`, call it under the lock.
    private func entry(at path: SecurePath, makingFolders: Bool = false) throws -> SecureFolder.Entry {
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
                try withNewFolder { try entry.receive($0, from: $1, replacing: false) }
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

    private func staging() throws -> Descriptor {
        _ = try currentKeys
        _ = try ignoring(EEXIST) {
            try systemCall("make a folder in the container") { mkdirat(container.number, "staging", 0o700) }
        }
        return try Files.openFolder("staging", in: container)
    }

    /// Each use opens the folder anew, so the lock keeps out threads as well as processes.
    private func locked<Result>(_ body: () throws -> Result) throws -> Result {
        let lock = try staging()
        try lock.lock(wait: true)
        // A child that is between fork and exec shares the descriptor, so closing it would not be enough.
        defer { flock(lock.number, LOCK_UN) }
        return try withExtendedLifetime(lock, body)
    }

    /// Words a system error in terms of the path that the app knows.
    private func reporting<Result>(_ verb: String, _ path: SecurePath, _ body: () throws -> Result) throws -> Result {
        do {
            return try body()
        } catch let error as AppKineticsError where error.systemCode != 0 {
            throw AppKineticsError(errno: error.systemCode, "\(verb) \(path.subject)")
        }
    }

    private static func attributes(named name: String, _ status: FileStatus) -> Attributes {
        let time = status.raw.st_mtim
        return Attributes(
            name: name, isFolder: status.isFolder,
            size: status.isFolder ? 0 : SealedFile.plainSize(ofStored: status.size) ?? 0,
            modified: Date(timeIntervalSince1970: Double(time.tv_sec) + Double(time.tv_nsec) / 1e9))
    }
}
