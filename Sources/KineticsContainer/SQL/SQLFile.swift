import CSQLite
import Glibc
import KineticsModel
import KineticsSystem

/// A file that SQLite has open.
///
/// SQLite's locks let one connection read a page while another seals it anew, as at the end of the WAL. So a change
/// holds the file's lock, and a read that fails is repeated under that lock before it counts as damage.
final class SQLFile {
    enum Role {
        case database
        case log(SQLLog)
        /// Known to one connection only.
        case temporary
    }

    /// A smaller page would share its seal with others, and tearing it would take pages that no journal holds.
    static let smallestPage: Int = 4096
    static let smallPageRefusal: String = "A secure database needs a page size of at least 4096."
    fileprivate static let headerSize: Int = 100

    let vfs: SecureVFS
    let lock: DatabaseLock
    /// A database's WAL.
    weak var wal: SQLLog?
    private(set) var index: WALIndex?
    private let file: PagedFile
    private let role: Role
    private let store: FileStore

    init(_ file: PagedFile, role: Role, store: FileStore, vfs: SecureVFS) {
        self.file = file
        self.role = role
        self.store = store
        self.vfs = vfs
        lock = DatabaseLock(file.descriptor)
    }

    func checkIsOpen() throws { _ = try store.currentKeys }

    func size() throws -> Int {
        try reading { isLocked in
            try refresh(isLocked: isLocked)
            return file.size
        }
    }

    /// False where the file ends early. The rest is then zeros.
    func read(into buffer: UnsafeMutableRawBufferPointer, at offset: Int) throws -> Bool {
        var count = 0
        do {
            count = try reading { isLocked in
                if isLocked || offset + buffer.count > file.size { try refresh(isLocked: isLocked) }
                return try file.read(into: buffer, at: offset)
            }
        } catch let error as AppKineticsError where error.code == .damaged {
            buffer.initializeMemory(as: UInt8.self, repeating: 0)
            switch role {
            case .database where offset + buffer.count <= Self.headerSize:
                // SQLite peeks at the header before recovery has mended a torn page 1. It takes what it finds as a
                // hint, and reads the whole page before it trusts it.
                return false
            case .log(let log) where try log.mayBeTorn(offset..<(offset + buffer.count)):
                return !log.endsAtShortRead(of: buffer.count)
            default: throw error
            }
        }
        UnsafeMutableRawBufferPointer(rebasing: buffer[count...]).initializeMemory(as: UInt8.self, repeating: 0)
        return count == buffer.count
    }

    func write(_ bytes: UnsafeRawBufferPointer, at offset: Int) throws {
        try checkIsOpen()
        switch role {
        case .database:
            guard (offset | bytes.count) % Self.smallestPage == 0, offset != 0 || !Self.declaresSmallPages(bytes) else {
                throw AppKineticsError(.sqlError, Self.smallPageRefusal)
            }
            try file.changing { try file.write(bytes, at: offset) }
        case .log(let log): try log.write(bytes, at: offset)
        case .temporary: try file.write(bytes, at: offset)
        }
    }

    func truncate(to length: Int) throws {
        try checkIsOpen()
        switch role {
        case .database: try file.changing { try file.truncate(to: length, inOrder: true) }
        case .log(let log): try log.truncate(to: length)
        case .temporary: try file.truncate(to: length)
        }
    }

    func sync() throws {
        try checkIsOpen()
        switch role {
        case .database:
            if lock.skippedReserved, index == nil { try file.changing { try file.mendFreePages() } }
            try file.descriptor.syncData()
        case .log(let log):
            try log.sync()
            vfs.syncedLogs.withLock { _ = $0.insert(log.path.description) }
        case .temporary: break
        }
    }

    /// Nil where the header is missing or torn, or the pages are too small to be written.
    func pageSize() throws -> Int? {
        var header = [UInt8](repeating: 0, count: Self.headerSize)
        guard try header.withUnsafeMutableBytes({ try read(into: $0, at: 0) }) else { return nil }
        return WALFormat.pageSize(header.withUnsafeBytes(Self.declaredPageSize))
    }

    func hasSmallPages() throws -> Bool {
        try withUnsafeTemporaryAllocation(byteCount: Self.headerSize, alignment: 1) {
            try read(into: $0, at: 0) && Self.declaresSmallPages(UnsafeRawBufferPointer($0))
        }
    }

    func openIndex() throws -> WALIndex {
        try checkIsOpen()
        let opened = try index ?? WALIndex(for: file.descriptor, in: store)
        index = opened
        return opened
    }

    func closeIndex(removing: Bool) throws { if let closed = index.take(), removing { try closed.remove() } }

    /// The page size in a database's header. It is a big-endian field of 16 bits, in which 1 stands for 65,536.
    fileprivate static func declaredPageSize(_ header: UnsafeRawBufferPointer) -> Int {
        let field = Int(header.loadUnaligned(fromByteOffset: 16, as: UInt16.self).bigEndian)
        return field == 1 ? 65536 : field
    }

    private static func declaresSmallPages(_ header: UnsafeRawBufferPointer) -> Bool {
        header.count >= headerSize && (1..<smallestPage).contains(declaredPageSize(header))
    }

    private func refresh(isLocked: Bool) throws {
        if case .temporary = role { return }
        try file.refreshSize(estimating: isLocked)
    }

    private func reading<Result>(_ body: (_ isLocked: Bool) throws -> Result) throws -> Result {
        try checkIsOpen()
        if case .log(let log) = role { try log.flush() }
        do {
            return try body(false)
        } catch let error as AppKineticsError where error.code == .damaged {
            return try file.locked(exclusively: false) { try body(true) }
        }
    }
}

extension PagedFile {
    /// Runs one of SQLite's changes under the lock.
    func changing(_ body: () throws -> Void) throws {
        try locked(exclusively: true) {
            // With a stale length, a write would fill what others have added with zeros.
            try refreshSize(estimating: true)
            try body()
        }
    }

    /// SQLite does not journal a free page that it reuses, so a rollback leaves one torn. Its contents mean nothing,
    /// but `VACUUM` and backups read it.
    fileprivate func mendFreePages() throws {
        func number(_ bytes: [UInt8], at offset: Int) -> Int {
            bytes[offset...].prefix(4).reduce(0) { $0 << 8 | Int($1) }
        }

        guard let header = try intactBytes(at: 0, count: SQLFile.headerSize),
            let length = WALFormat.pageSize(header.withUnsafeBytes(SQLFile.declaredPageSize))
        else { return }
        let pages = 1..<(size / length + 1)
        let zeros = [UInt8](repeating: 0, count: length)
        var next = number(header, at: 32)
        var seen = Set<Int>()
        while pages.contains(next), seen.insert(next).inserted,
            let trunk = try intactBytes(at: (next - 1) * length, count: length)
        {
            for slot in 0..<min(number(trunk, at: 4), length / 4 - 2) {
                let leaf = number(trunk, at: 8 + 4 * slot)
                guard pages.contains(leaf), try intactBytes(at: (leaf - 1) * length, count: length) == nil else {
                    continue
                }
                try zeros.withUnsafeBytes { try write($0, at: (leaf - 1) * length) }
            }
            next = number(trunk, at: 0)
        }
    }
}
