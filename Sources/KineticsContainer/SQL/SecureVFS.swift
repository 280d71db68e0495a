import CSQLite
import Glibc
import KineticsModel
import KineticsSQLite
import KineticsSystem

/// SQLite's view of one store. Every name is a container path, so `ATTACH` and `VACUUM INTO` stay inside it.
final class SecureVFS: SecureStorage, Sendable {
    /// SQLite cannot tell when the last handle has gone, so a VFS stays registered. It does not keep its store alive.
    private static let all: Guarded<[SecureVFS]> = Guarded([])
    private static let longestPath: Int32 = 1024

    let name: String = "appkinetics-" + randomBytes(8).hex
    /// Files with no place in the container, which SQLite can open by these names.
    let scratchFiles: Guarded<[String: PagedFile]> = Guarded([:])
    /// The logs that have been synced, and so must not come back after a power cut once they are deleted.
    let syncedLogs: Guarded<Set<String>> = Guarded([])
    /// Nil where such a path starts at the root like any other.
    let placeOfAbsolutePath: Guarded<(@Sendable (String, FileStore) throws -> SecurePath)?> = Guarded(nil)
    /// A weak reference to the store. A `weak var` would not be Sendable.
    private let owner: @Sendable () -> FileStore?
    /// A VFS for snapshots only reads, and may run in the command line beside an app that was built with release 0.1.0.
    /// So it never makes a WAL in a layout which that app could not open.
    private let isForSnapshots: Bool
    /// SQLite passes on only a number, so the error behind it waits here for the thread that met it.
    private let failures: Guarded<[pthread_t: (code: Int32, error: AppKineticsError)]> = Guarded([:])

    static func serving(_ store: FileStore, isForSnapshots: Bool = false) throws -> SecureVFS {
        try all.withLock { all in
            if let known = all.first(where: { $0.owner() === store && $0.isForSnapshots == isForSnapshots }) {
                return known
            }
            let vfs = try SecureVFS(store, isForSnapshots: isForSnapshots)
            all.append(vfs)
            return vfs
        }
    }

    private init(_ store: FileStore, isForSnapshots: Bool) throws {
        // The table starts as a copy of the system's VFS, so that its clock, sleep and randomness are kept.
        guard var table = sqlite3_vfs_find("unix")?.pointee else {
            throw AppKineticsError(.sqlError, "SQLite could not start. Check the libsqlite3 installation.")
        }
        owner = { [weak store] in store }
        self.isForSnapshots = isForSnapshots
        table.iVersion = 2
        table.mxPathname = Self.longestPath
        table.pNext = nil
        table.szOsFile = Int32(MemoryLayout<SQLFile.Slot>.size)
        table.zName = UnsafePointer(strdup(name))
        table.pAppData = Unmanaged.passUnretained(self).toOpaque()
        table.xOpen = { SecureVFS.instance(for: $0).open($1, into: $2, flags: $3, granted: $4) }
        table.xDelete = { SecureVFS.instance(for: $0).delete($1, durably: $2 != 0) }
        table.xAccess = { vfs, name, _, answer in SecureVFS.instance(for: vfs).find(name, answer: answer) }
        table.xFullPathname = { SecureVFS.instance(for: $0).resolve($1, room: Int($2), into: $3) }
        let registered = UnsafeMutablePointer<sqlite3_vfs>.allocate(capacity: 1)
        registered.initialize(to: table)
        sqlite3_vfs_register(registered, 0)
    }

    /// Throws the reason once the store is closed.
    var store: FileStore {
        get throws {
            guard let owner = owner() else { throw AppKineticsError(.cancelled, "The app has been closed.") }
            _ = try owner.currentKeys
            return owner
        }
    }

    func checkIsOpen() throws { _ = try store }

    /// Turns what `body` throws into a result code, which is `code` unless a better one fits.
    func attempt(_ code: Int32, _ body: () throws -> Int32) -> Int32 {
        do {
            return try body()
        } catch {
            let error = AppKineticsError(wrapping: error)
            var code = code
            if error.code == .damaged { code = SQLITE_IOERR | 32 << 8 }  // SQLITE_IOERR_DATA
            if [ENOSPC, EDQUOT].contains(error.systemCode) { code = SQLITE_FULL }
            failures.withLock { $0[pthread_self()] = (code, error) }
            return code
        }
    }

    /// The error that made this thread's last call end in `code`.
    func takeFailure(behind code: Int32) -> AppKineticsError? {
        failures.withLock { $0.removeValue(forKey: pthread_self()) }.flatMap { $0.code == code ? $0.error : nil }
    }

    private static func instance(for table: UnsafeMutablePointer<sqlite3_vfs>?) -> SecureVFS {
        guard let object = table?.pointee.pAppData else { preconditionFailure("SQLite passes the VFS that it calls.") }
        return Unmanaged<SecureVFS>.fromOpaque(object).takeUnretainedValue()
    }

    private func path(_ name: UnsafePointer<CChar>?) throws -> SecurePath {
        try SecurePath(name.map { String(native: $0) } ?? "")
    }

    private func open(
        _ name: UnsafePointer<CChar>?, into slot: UnsafeMutablePointer<sqlite3_file>?, flags: Int32,
        granted: UnsafeMutablePointer<Int32>?
    ) -> Int32 {
        slot?.pointee.pMethods = nil
        return attempt(SQLITE_CANTOPEN) {
            let store = try store
            let path = try path(name)
            let creating = flags & SQLITE_OPEN_CREATE != 0
            var flags = flags
            let file: SQLFile
            if name == nil || flags & SQLITE_OPEN_DELETEONCLOSE != 0 {
                file = SQLFile(try store.makeUnnamedPaged(), role: .temporary, store: store, vfs: self)
            } else if let scratch = scratchFiles.value[path.description] {
                file = SQLFile(scratch, role: .temporary, store: store, vfs: self)
            } else if flags & SQLITE_OPEN_MAIN_DB != 0 {
                let paged = try store.openPaged(path, layout: .database, creating: creating)
                file = SQLFile(paged, role: .database, store: store, vfs: self)
                if try file.hasSmallPages() { flags = flags & ~SQLITE_OPEN_READWRITE | SQLITE_OPEN_READONLY }
            } else if flags & SQLITE_OPEN_WAL != 0 {
                let database = SQLFile.held(in: sqlite3_database_file_object(name)).takeUnretainedValue()
                let log = try LogStore(store: store).openWAL(path, of: database, isForSnapshots: isForSnapshots)
                file = SQLFile(log.file, role: .log(log), store: store, vfs: self)
                database.wal = log
            } else {
                let log = try LogStore(store: store).openJournal(path, creating: creating)
                file = SQLFile(log.file, role: .log(log), store: store, vfs: self)
            }
            file.install(in: slot)
            granted?.pointee = flags
            return SQLITE_OK
        }
    }

    private func delete(_ name: UnsafePointer<CChar>?, durably: Bool) -> Int32 {
        attempt(SQLITE_IOERR | 10 << 8) {  // SQLITE_IOERR_DELETE
            let path = try path(name)
            // Deleting a journal is what commits, and SQLite syncs that only under "synchronous = EXTRA".
            let wasSynced = syncedLogs.withLock { $0.remove(path.description) != nil }
            try LogStore(store: store).remove(path, durably: durably || wasSynced)
            return SQLITE_OK
        }
    }

    private func find(_ name: UnsafePointer<CChar>?, answer: UnsafeMutablePointer<Int32>?) -> Int32 {
        attempt(SQLITE_IOERR | 13 << 8) {  // SQLITE_IOERR_ACCESS
            let store = try store
            // The name of a journal may be too long to exist.
            let status = try (try? path(name)).flatMap { path in
                try ignoring(ENOENT, ENOTDIR) { try store.entry(at: path).status() } ?? nil
            }
            answer?.pointee = status == nil ? 0 : 1
            return SQLITE_OK
        }
    }

    private func resolve(_ name: UnsafePointer<CChar>?, room: Int, into output: UnsafeMutablePointer<CChar>?) -> Int32 {
        attempt(SQLITE_CANTOPEN) {
            let text = name.map { String(native: $0) } ?? ""
            let placed = Path.isAbsolute(text) ? try placeOfAbsolutePath.value?(text, store) : nil
            let bytes = try "/\(placed ?? SecurePath(text))".nativeBytes + [0]
            guard bytes.count <= room else {
                throw AppKineticsError(.invalidPath, "A database's path is too long. Keep it under 1,000 bytes.")
            }
            UnsafeMutableRawBufferPointer(start: output, count: room).copyBytes(from: bytes)
            return SQLITE_OK
        }
    }
}
