import Glibc
import KineticsCrypto
import KineticsModel
import KineticsSystem

/// Reading and writing what files hold.
extension FileStore {
    /// The file as it is now, in a form that never changes. One that is updated in place is copied for that.
    package func open(_ path: SecurePath) throws -> SealedFile {
        switch try content(of: path, flags: O_RDONLY) {
        case .sealed(let file): return file
        case .paged(let file) where file.layout == .database: return try snapshot(ofDatabase: path)
        case .paged(let file):
            return try file.descriptor.locked(exclusively: false) {
                try file.refreshSize()
                return try makeTemporary { writer in
                    try OpenFile.Content.paged(file).forEachBlock { block, _ in try writer.write(block) }
                }
            }
        }
    }

    package func open(_ path: SecurePath, for mode: OpenFile.Mode) throws -> OpenFile {
        let content =
            mode == .reading
            ? try content(of: path, flags: O_RDONLY)
            : .paged(try openPaged(path, layout: .paged, creating: mode == .appending))
        return OpenFile(content, mode: mode, store: self)
    }

    /// Opens a file for changes in place. A sealed one is converted first, as attachments may still be reading it.
    func openPaged(_ path: SecurePath, layout: FileHeader.Layout, creating: Bool) throws -> PagedFile {
        while true {
            let found =
                creating
                ? try ignoring(ENOENT) { try content(of: path, flags: O_RDWR) } : try content(of: path, flags: O_RDWR)
            var original: FileStatus?
            if case .paged(let file) = found {
                if layout != .database || file.layout == .database { return file }
                original = try file.descriptor.status()
            }
            if layout == .database { try found?.checkIsDatabase(path) }
            if case .sealed(let file) = found { original = try file.descriptor.status() }
            let staged = try StagedFile(for: path, header: FileHeader(layout: layout, key: .random()), in: self)
            let file = try PagedFile(staged.descriptor, header: staged.header, isNew: true)
            try found?.forEachBlock(file.write)
            // Where another process has got there first, its file is the one to open.
            let committed: Void? = try ignoring(EEXIST) {
                try staged.commit { present in
                    guard original.map({ present?.isSameFile(as: $0) == true }) ?? (present == nil) else {
                        throw AppKineticsError(errno: EEXIST, "write")
                    }
                }
            }
            if committed != nil { return file }
        }
    }

    /// Starts a sealed file, for a writer that brings its contents bit by bit.
    package func stage(_ path: SecurePath) throws -> StagedFile {
        let staged = try StagedFile(for: path, header: FileHeader(layout: .sealed, key: .random()), in: self)
        _ = try staged.writer
        return staged
    }

    /// Stores what `fill` writes, making folders as needed. If anything throws, the old file stays.
    package func write(to path: SecurePath, replacing: Bool = true, _ fill: (SealingWriter) throws -> Void) throws {
        let staged = try stage(path)
        try fill(staged.writer)
        try staged.commit { if !replacing { try StagedFile.refuseToReplace($0) } }
    }

    /// Stores a copy of a sealed file without opening it: only its key is wrapped anew.
    package func keep(
        _ source: SealedFile, at path: SecurePath, replacing: Bool = true, checkCancellation: () throws -> Void = {}
    ) throws {
        let staged = try StagedFile(for: path, header: FileHeader(layout: .sealed, key: source.key), in: self)
        try source.copyChunks(to: staged.descriptor, startWriteback: true, checkCancellation: checkCancellation)
        try staged.commit { if !replacing { try StagedFile.refuseToReplace($0) } }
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

    private func content(of path: SecurePath, flags: Int32) throws -> OpenFile.Content {
        try reporting("open", path) { try content(of: entry(at: path), flags: flags, calling: path.subject) }
    }

    func content(of entry: SecureFolder.Entry, flags: Int32, calling name: String) throws -> OpenFile.Content {
        let file = try Files.open(entry.stored, flags | O_NOFOLLOW | O_NONBLOCK, in: entry.folder, calling: name)
        let header = try FileHeader.read(from: file, wrappingKey: currentKeys.wrapping)
        guard header.layout == .sealed else {
            return .paged(try file.locked(exclusively: false) { try PagedFile(file, header: header) })
        }
        return .sealed(
            try SealedFile(
                descriptor: file, key: header.key, size: SealedFile.plainSize(ofStored: file.status().size) ?? -1))
    }
}
