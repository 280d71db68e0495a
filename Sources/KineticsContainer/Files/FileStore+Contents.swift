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
        case .paged(let file) where try file.isDatabase(): return try snapshot(ofDatabase: path)
        case .paged(let file):
            return try file.locked(exclusively: false) {
                // After a power cut in its first transaction, an empty database may have no length yet.
                try file.refreshSize(estimating: file.layout == .database && file.size == 0)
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
            : .paged(try openPaged(path, layout: .sectors, creating: mode == .appending))
        return try OpenFile(content, mode: mode, store: self)
    }

    /// Opens a file for changes in place. A sealed one is converted first, as attachments may still be reading it.
    func openPaged(_ path: SecurePath, layout: FileHeader.Layout, creating: Bool) throws -> PagedFile {
        while true {
            let found =
                creating
                ? try ignoring(ENOENT) { try content(of: path, flags: O_RDWR) } : try content(of: path, flags: O_RDWR)
            if case .paged(let file) = found, layout != .database || file.layout == .database {
                guard file.layout == .paged else { return file }
                if let converted = upgraded(file, at: path) { return converted }
                // Another process may have converted it just after it was opened here.
                let present = try locked { try entry(at: path).status() }
                if try present?.isSameFile(as: file.descriptor.status()) == true { return file }
                continue
            }
            if case .paged(let file) = found { try file.locked(exclusively: false) { try file.refreshSize() } }
            if layout == .database { try found?.checkIsDatabase(path) }
            // If another process has made or converted the file meanwhile, the next round opens that one.
            if let file = try ignoring(EEXIST, body: { try convert(found, at: path, to: layout) }) { return file }
        }
    }

    /// Gives a file of release 0.1.0 the layout that is safe in a power cut. It returns nil if another process has the
    /// file open, since that process's writes would be lost, or if the disk is full. The file then still works as it
    /// is.
    private func upgraded(_ file: PagedFile, at path: SecurePath) -> PagedFile? {
        try? file.locked(exclusively: false) {
            try file.refreshSize()
            return try convert(.paged(file), at: path, to: .sectors) { file.descriptor.isSoleDescriptorOfFile }
        }
    }

    /// Replaces a file with a copy in another layout. It fails with `EEXIST` if the path no longer holds `original`.
    private func convert(
        _ original: OpenFile.Content?, at path: SecurePath, to layout: FileHeader.Layout,
        isWanted: () -> Bool = { true }
    ) throws -> PagedFile {
        let refusal = AppKineticsError(errno: EEXIST, "write")
        guard isWanted() else { throw refusal }
        let staged = try StagedFile(for: path, header: FileHeader(layout: layout, key: .random()), in: self)
        let file = try PagedFile(staged.descriptor, header: staged.header, locking: container.locking, isNew: true)
        try original?.forEachBlock(file.write)
        // The commit syncs the file before it gets its name.
        if layout == .sectors { try file.noteSynced(upTo: file.size) }
        let expected = try original?.descriptor.status()
        try staged.commit(mayReplace: { present in
            let isUnchanged = expected.map { present?.isSameFile(as: $0) == true } ?? (present == nil)
            guard isUnchanged, isWanted() else { throw refusal }
        })
        return file
    }

    /// Starts a sealed file, for a writer that brings its contents bit by bit.
    package func stage(_ path: SecurePath) throws -> StagedFile {
        let staged = try StagedFile(for: path, header: FileHeader(layout: .sealed, key: .random()), in: self)
        // A file to which nothing is written still needs its one empty chunk.
        try staged.write { _ in }
        return staged
    }

    /// Stores what `fill` writes, making folders as needed. If anything throws, the old file stays.
    package func write(
        to path: SecurePath, replacing: Bool = true, checkCancellation: () throws -> Void = {},
        _ fill: (SealingWriter) throws -> Void
    ) throws {
        let staged = try stage(path)
        try staged.write(fill)
        try staged.commit(checkCancellation: checkCancellation) { if !replacing { try StagedFile.refuseToReplace($0) } }
    }

    /// Stores a copy of a sealed file. Only its key is wrapped anew.
    package func keep(
        _ source: SealedFile, at path: SecurePath, replacing: Bool = true, checkCancellation: () throws -> Void = {}
    ) throws {
        let staged = try stageCopy(of: source, for: path, checkCancellation: checkCancellation)
        try staged.commit(checkCancellation: checkCancellation) { if !replacing { try StagedFile.refuseToReplace($0) } }
    }

    func stageCopy(of source: SealedFile, for path: SecurePath, checkCancellation: () throws -> Void) throws
        -> StagedFile
    {
        let staged = try StagedFile(for: path, header: FileHeader(layout: .sealed, key: source.key), in: self)
        try source.copyChunks(to: staged.descriptor, startWriteback: true, checkCancellation: checkCancellation)
        do {
            // The copy is what is checked, since whoever sent the source can still change it.
            try SealedFile(descriptor: staged.descriptor, key: source.key, size: source.size).forEachBlock { _ in
                try checkCancellation()
            }
        } catch let error as AppKineticsError where error.code == .damaged {
            throw SealedFile.damage(source.descriptor)
        }
        return staged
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

    /// The size of a file that changes in place is an estimate until it is refreshed.
    func content(of entry: SecureFolder.Entry, flags: Int32, calling name: String) throws -> OpenFile.Content {
        guard try entry.status() != nil else { throw AppKineticsError(errno: ENOENT, "open \(name)") }
        let file = try Files.open(entry.stored, flags | O_NOFOLLOW | O_NONBLOCK, in: entry.folder, calling: name)
        let header = try FileHeader.read(from: file, wrappingKey: currentKeys.wrapping)
        guard header.layout == .sealed else {
            let paged = try PagedFile(file, header: header, locking: container.locking)
            try paged.locked(exclusively: false) {
                try paged.refreshSize(estimating: true)
                try paged.findEnd()
            }
            return .paged(paged)
        }
        return .sealed(
            try SealedFile(
                descriptor: file, key: header.key, size: SealedFile.plainSize(ofStored: file.status().size) ?? -1))
    }
}
