// swift-format-ignore-file: AlwaysUseLowerCamelCase

import AppKinetics
@_exported import CSQLite

/// Opens or makes a database in the secure store. Everything else is the ordinary SQLite interface.
///
/// ```swift
/// var database: OpaquePointer?
/// guard sqlite3enc_open("notes.db", &database) == SQLITE_OK else { return }
/// defer { sqlite3_close(database) }
/// ```
public func sqlite3enc_open(_ path: String, _ database: UnsafeMutablePointer<OpaquePointer?>) -> Int32 {
    sqlite3enc_open_v2(path, database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, nil)
}

/// The same with flags. It gives `SQLITE_AUTH` before authorization, and `SQLITE_MISUSE` for any VFS but nil.
public func sqlite3enc_open_v2(
    _ path: String, _ database: UnsafeMutablePointer<OpaquePointer?>, _ flags: Int32, _ vfs: String?
) -> Int32 {
    database.pointee = nil
    guard vfs == nil else { return SQLITE_MISUSE }
    do {
        let store = try Runtime.shared.application().files.store
        // This is for the paths in statements. The one that is opened here reaches SQLite as a relative path.
        try store.placeAbsoluteDatabasePaths { try StoredPlace($0, in: $1).path }
        let stored = path.hasPrefix("/") ? "/\(try StoredPlace(path, in: store).path)" : path
        database.pointee = try store.openDatabaseHandle(stored, flags: flags)
        return SQLITE_OK
    } catch {
        Log.note("sqlite3enc_open failed: \(error)")
        return [.notAuthorized: SQLITE_AUTH, .damaged: SQLITE_CORRUPT][AppKineticsError(wrapping: error).code]
            ?? SQLITE_CANTOPEN
    }
}
