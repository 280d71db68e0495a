import Glibc
import KineticsModel
import KineticsSystem

/// Opens, makes and removes the logs beside a database. Making one syncs nothing: SQLite says when it must be on disk.
struct LogStore {
    let store: FileStore

    /// A journal or a super-journal.
    func openJournal(_ path: SecurePath, creating: Bool) throws -> SQLLog {
        try withEntry(at: path) { entry in
            let found = try existing(entry, at: path)
            guard creating else {
                guard try entry.status() != nil else { throw AppKineticsError(errno: ENOENT, "open") }
                return try SQLLog(found ?? store.makeUnnamedPaged(), kind: .journal, path: path, unsyncedFolder: nil)
            }
            // SQLite asks for a new journal only once it has no use for what an old one holds.
            let file = try found.flatMap { $0.layout == .database ? $0 : nil } ?? make(.database, at: entry, path)
            return SQLLog(file, kind: .journal, path: path, unsyncedFolder: entry.folder)
        }
    }

    func openWAL(_ path: SecurePath, of database: SQLFile, isForSnapshots: Bool) throws -> SQLLog {
        let pageSize = try database.pageSize() ?? SQLFile.smallestPage
        return try withEntry(at: path) { entry in
            var file =
                try existing(entry, at: path)
                ?? make(isForSnapshots ? .paged : .frames(pageSize: pageSize), at: entry, path)
            // The WAL can be replaced while no other connection has it open. A later one must take the store's lock to
            // open it, and so finds the new file.
            if file.layout == .paged, !isForSnapshots, try !database.lock.hasOtherHolders() {
                file = try ignoring(ENOSPC, EDQUOT) { try upgrade(file, pageSize: pageSize, at: entry, path) } ?? file
            }
            return SQLLog(file, kind: .wal, path: path, unsyncedFolder: entry.folder)
        }
    }

    func remove(_ path: SecurePath, durably: Bool) throws {
        try store.reporting("remove", path) {
            let entry = try store.entry(at: path)
            try store.locked {
                _ = try ignoring(ENOENT) { try systemCall("remove") { unlinkat(entry.folder.number, entry.stored, 0) } }
                if entry.hasNameFile { try entry.folder.sync() }
                try entry.forgetName()
            }
            if durably { try entry.folder.sync() }
        }
    }

    private func withEntry(at path: SecurePath, _ body: (SecureFolder.Entry) throws -> SQLLog) throws -> SQLLog {
        try store.reporting("open", path) {
            let entry = try store.entry(at: path)
            return try store.locked { try body(entry) }
        }
    }

    /// Nil where there is no log, or a power cut came before any of it was synced.
    private func existing(_ entry: SecureFolder.Entry, at path: SecurePath) throws -> PagedFile? {
        let flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK
        guard let probe = try ignoring(ENOENT, body: { try Files.open(entry.stored, flags, in: entry.folder) }),
            try !FileHeader.isMissing(from: probe)
        else { return nil }
        guard case .paged(let file) = try store.content(of: entry, flags: O_RDWR, calling: path.subject),
            file.layout != .sectors
        else {
            throw AppKineticsError(.fileExists, "SQLite needs the name of \(path.subject). Move that file.")
        }
        return file
    }

    private func make(
        _ layout: FileHeader.Layout, at entry: SecureFolder.Entry, _ path: SecurePath,
        fill: (PagedFile) throws -> Void = { _ in }
    ) throws -> PagedFile {
        let pending = try PendingFile(in: store.container.workFolder(), calling: path.subject)
        let header = FileHeader(layout: layout, key: .random())
        try header.write(to: pending.descriptor, wrappingKey: store.currentKeys.wrapping)
        let file = try PagedFile(pending.descriptor, header: header, locking: store.container.locking, isNew: true)
        try fill(file)
        try entry.prepare()
        try pending.place(as: entry.stored, in: entry.folder, replacing: true)
        return file
    }

    /// Replaces a WAL of release 0.1.0 with one that seals each frame, and holds all that can be read of it.
    private func upgrade(_ old: PagedFile, pageSize: Int, at entry: SecureFolder.Entry, _ path: SecurePath) throws
        -> PagedFile
    {
        var next = try old.intactBytes(at: 0, count: WALFormat.headerSize)
        // The database's own header may be torn, with its repair in this WAL.
        let pageSize = next?.withUnsafeBytes(WALFormat.pageSize(inHeader:)) ?? pageSize
        return try make(.frames(pageSize: pageSize), at: entry, path) { file in
            while let bytes = next {
                try bytes.withUnsafeBytes { try file.write($0, at: file.size) }
                next = try old.intactBytes(at: file.size, count: WALFormat.frameHeaderSize + pageSize)
            }
            try file.descriptor.sync()
        }
    }
}
