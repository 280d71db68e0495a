import CSQLite
import Glibc
import KineticsSystem

/// The C functions through which SQLite reaches a file.
extension SQLFile {
    /// What SQLite allocates for each open file.
    struct Slot {
        let base: sqlite3_file
        let file: Unmanaged<SQLFile>
    }

    /// The extended codes are macros that Swift does not import.
    private enum Failure {
        static let read: Int32 = SQLITE_IOERR | 1 << 8
        static let shortRead: Int32 = SQLITE_IOERR | 2 << 8
        static let write: Int32 = SQLITE_IOERR | 3 << 8
        static let sync: Int32 = SQLITE_IOERR | 4 << 8
        static let lock: Int32 = SQLITE_IOERR | 15 << 8
        static let index: Int32 = SQLITE_IOERR | 21 << 8
    }

    /// SQLite owns the file from here until it closes it.
    func install(in slot: UnsafeMutablePointer<sqlite3_file>?) {
        UnsafeMutableRawPointer(slot)?.storeBytes(
            of: Slot(base: sqlite3_file(pMethods: Self.methods), file: .passRetained(self)), as: Slot.self)
    }

    static func held(in slot: UnsafeMutablePointer<sqlite3_file>?) -> Unmanaged<SQLFile> {
        guard let slot else { preconditionFailure("SQLite passes the file that it calls.") }
        return UnsafeRawPointer(slot).load(as: Slot.self).file
    }

    private static func call(
        _ slot: UnsafeMutablePointer<sqlite3_file>?, or code: Int32, _ body: (SQLFile) throws -> Int32
    ) -> Int32 {
        let file = held(in: slot).takeUnretainedValue()
        return file.vfs.attempt(code) { try body(file) }
    }

    private static func perform(
        _ slot: UnsafeMutablePointer<sqlite3_file>?, or code: Int32, _ body: (SQLFile) throws -> Void
    ) -> Int32 {
        call(slot, or: code) {
            try body($0)
            return SQLITE_OK
        }
    }

    /// Version 2 has no `xFetch`, so SQLite never maps the ciphertext.
    nonisolated(unsafe) private static let methods: UnsafePointer<sqlite3_io_methods> = {
        var table = sqlite3_io_methods()
        table.iVersion = 2
        table.xClose = { slot in
            try? SQLFile.held(in: slot).takeRetainedValue().lock.lower(to: SQLITE_LOCK_NONE)
            return SQLITE_OK
        }
        table.xRead = { slot, start, count, offset in
            SQLFile.call(slot, or: Failure.read) {
                try $0.read(into: UnsafeMutableRawBufferPointer(start: start, count: Int(count)), at: Int(offset))
                    ? SQLITE_OK : Failure.shortRead
            }
        }
        table.xWrite = { slot, start, count, offset in
            SQLFile.perform(slot, or: Failure.write) {
                try $0.write(UnsafeRawBufferPointer(start: start, count: Int(count)), at: Int(offset))
            }
        }
        table.xTruncate = { slot, size in SQLFile.perform(slot, or: Failure.write) { try $0.truncate(to: Int(size)) } }
        table.xSync = { slot, _ in SQLFile.perform(slot, or: Failure.sync) { try $0.sync() } }
        table.xFileSize = { slot, size in
            SQLFile.perform(slot, or: Failure.read) { size?.pointee = Int64(try $0.size()) }
        }
        table.xLock = { slot, level in
            SQLFile.call(slot, or: Failure.lock) {
                try $0.checkIsOpen()
                return try $0.lock.raise(to: level) ? SQLITE_OK : SQLITE_BUSY
            }
        }
        table.xUnlock = { slot, level in SQLFile.perform(slot, or: Failure.lock) { try $0.lock.lower(to: level) } }
        table.xCheckReservedLock = { slot, answer in
            SQLFile.perform(slot, or: Failure.lock) { answer?.pointee = try $0.lock.isReserved() ? 1 : 0 }
        }
        table.xFileControl = { _, request, argument in
            request == SQLITE_FCNTL_PRAGMA ? SQLFile.checkPragma(argument) : SQLITE_NOTFOUND
        }
        table.xSectorSize = { _ in Int32(SQLFile.smallestPage) }
        table.xDeviceCharacteristics = { slot in
            // POWERSAFE_OVERWRITE is claimed only for a WAL that seals each frame. Without it SQLite never writes again
            // into 4 KiB that it has synced, which a journal relies on.
            SQLFile.held(in: slot).takeUnretainedValue().wal?.sealsEachFrame == true
                ? SQLITE_IOCAP_POWERSAFE_OVERWRITE : 0
        }
        table.xShmMap = { slot, region, size, extend, address in
            SQLFile.perform(slot, or: Failure.index) {
                address?.pointee = try $0.openIndex().map(Int(region), size: Int(size), extending: extend != 0)
            }
        }
        table.xShmLock = { slot, first, count, flags in
            SQLFile.call(slot, or: Failure.lock) {
                if first == WALIndex.writeLock, flags & SQLITE_SHM_UNLOCK != 0 { $0.wal?.endTransaction() }
                // Locks must be given back even after the store has closed.
                let index = flags & SQLITE_SHM_UNLOCK != 0 ? $0.index : try $0.openIndex()
                return try index?.lock(Int(first)..<Int(first + count), flags: flags) == false ? SQLITE_BUSY : SQLITE_OK
            }
        }
        table.xShmBarrier = { _ in WALIndex.barrier() }
        table.xShmUnmap = { slot, remove in
            SQLFile.perform(slot, or: Failure.index) { try $0.closeIndex(removing: remove != 0) }
        }
        let methods = UnsafeMutablePointer<sqlite3_io_methods>.allocate(capacity: 1)
        methods.initialize(to: table)
        return UnsafePointer(methods)
    }()

    /// The argument is three strings: a message to fill in, the pragma's name, and its value.
    private static func checkPragma(_ argument: UnsafeMutableRawPointer?) -> Int32 {
        guard let words = argument?.assumingMemoryBound(to: UnsafeMutablePointer<CChar>?.self),
            sqlite3_stricmp(words[1], "page_size") == 0, let value = words[2], strtol(value, nil, 0) < smallestPage
        else { return SQLITE_NOTFOUND }
        words[0] = withVaList([]) { sqlite3_vmprintf(smallPageRefusal, $0) }
        return SQLITE_ERROR
    }
}
