import CSQLite
import Glibc
import KineticsSystem

extension SQLiteConnection {
    /// Opens a database that is not encrypted. `folder` must stay open as long as the connection.
    package static func plain(_ name: String, in folder: Descriptor, calling label: String) throws -> SQLiteConnection {
        try SQLiteConnection(path: "\(folder.shortPath)/./\(name)", vfs: literalPathVFS, name: label)
    }

    /// SQLite resolves links and then refuses paths over 512 bytes. This is its usual VFS without the resolving.
    private static let literalPathVFS: String = {
        let name = "appkinetics-literal"
        let vfs = UnsafeMutablePointer<sqlite3_vfs>.allocate(capacity: 1)
        vfs.initialize(to: sqlite3_vfs_find("unix").pointee)
        vfs.pointee.zName = UnsafePointer(strdup(name))
        vfs.pointee.xFullPathname = { _, path, capacity, output in
            guard let path, let output, strlen(path) < capacity else { return SQLITE_CANTOPEN }
            strcpy(output, path)
            return SQLITE_OK
        }
        sqlite3_vfs_register(vfs, 0)
        return name
    }()
}
