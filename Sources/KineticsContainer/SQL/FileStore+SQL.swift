import CSQLite
import Glibc
import KineticsCrypto
import KineticsModel
import KineticsSQLite
import KineticsSystem

/// Databases, and the files that SQLite keeps beside them.
extension FileStore {
    /// How long a statement waits for another connection's lock.
    private static let busyMilliseconds: Int32 = 10_000

    /// One thread uses a connection at a time, so SQLite's own mutex would only cost.
    package static func databaseFlags(creating: Bool) -> Int32 {
        SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_EXRESCODE | (creating ? SQLITE_OPEN_CREATE : 0)
    }

    package func openDatabase(_ path: SecurePath, creating: Bool = true) throws -> SQLiteConnection {
        try openDatabase(path, creating: creating, through: .serving(self))
    }

    private func openDatabase(_ path: SecurePath, creating: Bool, through vfs: SecureVFS) throws -> SQLiteConnection {
        let handle = try openDatabaseHandle("/\(path)", flags: Self.databaseFlags(creating: creating), through: vfs)
        return SQLiteConnection(owning: handle, name: path.subject, vfs: vfs)
    }

    /// From now on `place` says where the absolute paths in SQL, as after `ATTACH`, lie in the container.
    package func placeAbsoluteDatabasePaths(with place: @escaping @Sendable (String, FileStore) throws -> SecurePath)
        throws
    {
        try SecureVFS.serving(self).placeOfAbsolutePath.withLock { $0 = place }
    }

    /// A raw handle, which the caller closes with `sqlite3_close`. The flags are those of `sqlite3_open_v2`, and
    /// ":memory:" and "" mean what they do there.
    package func openDatabaseHandle(_ path: String, flags: Int32) throws -> OpaquePointer {
        try openDatabaseHandle(path, flags: flags, through: .serving(self))
    }

    private func openDatabaseHandle(_ path: String, flags: Int32, through vfs: SecureVFS) throws -> OpaquePointer {
        _ = try currentKeys
        let parsed = try SecurePath(path)
        // The dot keeps SQLite from reading the name as a URI, which could choose another VFS.
        let name = try (path.isEmpty || path == ":memory:" ? path : "./\(parsed)").cString()
        var opened: OpaquePointer?
        let result = sqlite3_open_v2(name, &opened, flags, vfs.name)
        guard result == SQLITE_OK, let opened else {
            defer { sqlite3_close(opened) }
            throw vfs.takeFailure(behind: sqlite3_extended_errcode(opened))
                ?? AppKineticsError(
                    .sqlError, "Cannot open \(parsed.subject): \(String(cString: sqlite3_errstr(result))).")
        }
        sqlite3_busy_timeout(opened, Self.busyMilliseconds)
        return opened
    }

    /// A database as of its last commit, with what its WAL holds and without what a hot journal would undo.
    func snapshot(ofDatabase path: SecurePath) throws -> SealedFile {
        let vfs = try SecureVFS.serving(self, isForSnapshots: true)
        let copy = try makeUnnamedPaged(.database)
        let name = Files.temporaryName()
        vfs.scratchFiles.withLock { $0[name] = copy }
        defer { vfs.scratchFiles.withLock { $0[name] = nil } }
        let target = try openDatabase(SecurePath(name), creating: true, through: vfs)
        try target.execute(script: "PRAGMA journal_mode = OFF")
        try openDatabase(path, creating: false, through: vfs).copy(to: target)
        return try makeTemporary { writer in
            try OpenFile.Content.paged(copy).forEachBlock { block, _ in try writer.write(block) }
        }
    }

    /// A temporary file without a name. Its key is stored nowhere, so it is unreadable once it is closed.
    func makeUnnamedPaged(_ layout: FileHeader.Layout = .paged) throws -> PagedFile {
        let header = FileHeader(layout: layout, key: .random())
        return try PagedFile(Files.openUnnamed(in: staging()), header: header, locking: .wholeFile, isNew: true)
    }
}

extension OpenFile.Content {
    /// Keeps some other file from being converted to a database's layout by mistake.
    func checkIsDatabase(_ path: SecurePath) throws {
        guard try size == 0 || startsAsDatabase() else {
            throw AppKineticsError(.damaged, "Cannot use \(path.subject): it is not a database. It was left as it is.")
        }
    }

    fileprivate func startsAsDatabase() throws -> Bool {
        let magic = Array("SQLite format 3\0".utf8)
        var start = [UInt8](repeating: 0, count: magic.count)
        _ = try start.withUnsafeMutableBytes { try read(into: $0, at: 0) }
        return start == magic
    }
}

extension PagedFile {
    /// The layout alone does not tell, since journals have that of a database too.
    func isDatabase() throws -> Bool {
        guard layout == .database else { return false }
        do {
            return try OpenFile.Content.paged(self).startsAsDatabase()
        } catch let error as AppKineticsError where error.code == .damaged {
            // SQLite can mend a first page that a crash has torn.
            return true
        }
    }
}

extension FileStore {
    /// Whether this is the journal or WAL of a database beside it. A copy can leave it out, since the database's
    /// snapshot already takes it into account.
    func isLog(_ path: SecurePath) -> Bool {
        guard let suffix = ["-journal", "-wal"].first(where: path.description.hasSuffix),
            let database = try? entry(at: SecurePath(String(path.description.dropLast(suffix.count)))),
            case .paged(let file) = try? content(of: database, flags: O_RDONLY, calling: path.subject)
        else { return false }
        return file.layout == .database
    }
}
