import CSQLite
import Glibc
import KineticsModel
import KineticsSystem

/// A file that SQLite has open.
///
/// SQLite's locks let one connection read a page while another seals it anew, as at the end of the WAL. So a change
/// holds the file's `flock`, and a read that fails is repeated under that lock before it counts as damage.
final class SQLFile {
    enum Role {
        case database
        /// A journal or a super-journal.
        case journal
        case wal
        /// Known to one connection only.
        case temporary
    }

    /// A smaller page would share its seal with others, and tearing it would take pages that no journal holds.
    static let smallestPage: Int = 4096
    static let smallPageRefusal: String = "A secure database needs a page size of at least 4096."
    private static let headerSize: Int = 100

    let vfs: SecureVFS
    let lock: DatabaseLock
    /// A database's WAL.
    weak var wal: SQLFile?
    private(set) var index: WALIndex?
    private let file: PagedFile
    private let role: Role
    private let store: FileStore
    private var unsyncedFolder: Descriptor?
    private var batch: FrameBatch = FrameBatch()

    init(_ file: PagedFile, role: Role, store: FileStore, vfs: SecureVFS, unsyncedFolder: Descriptor? = nil) {
        (self.file, self.role, self.store, self.vfs, self.unsyncedFolder) = (file, role, store, vfs, unsyncedFolder)
        lock = DatabaseLock(file.descriptor)
    }

    func checkIsOpen() throws { _ = try store.currentKeys }

    func size() throws -> Int {
        try reading { _ in
            try refresh()
            return file.size
        }
    }

    /// False where the file ends early. The rest is then zeros.
    func read(into buffer: UnsafeMutableRawBufferPointer, at offset: Int) throws -> Bool {
        var count = 0
        do {
            count = try reading { isRetry in
                if isRetry || offset + buffer.count > file.size { try refresh() }
                return try file.read(into: buffer, at: offset)
            }
        } catch let error as AppKineticsError
            where error.code == .damaged && role == .database && offset + buffer.count <= Self.headerSize
        {
            // SQLite peeks at the header before recovery has mended a torn page 1. It takes what it finds as a hint,
            // and reads the whole page before it trusts it.
        }
        UnsafeMutableRawBufferPointer(rebasing: buffer[count...]).initializeMemory(as: UInt8.self, repeating: 0)
        return count == buffer.count
    }

    func write(_ bytes: UnsafeRawBufferPointer, at offset: Int) throws {
        if role == .database,
            (offset | bytes.count) % Self.smallestPage != 0 || (offset == 0 && Self.declaresSmallPages(bytes))
        {
            throw AppKineticsError(.sqlError, Self.smallPageRefusal)
        }
        if role == .wal, batch.take(bytes, at: offset) { return try checkIsOpen() }
        try flush()
        if role == .wal, batch.take(bytes, at: offset) { return }
        try changing { try file.write(bytes, at: offset) }
    }

    func truncate(to length: Int) throws {
        try flush()
        try changing { try file.truncate(to: length) }
    }

    /// Frames that still wait when the write lock goes were rolled back, and their place is the next writer's.
    func dropUncommittedFrames() { batch.clear() }

    func sync() throws {
        try checkIsOpen()
        try flush()
        guard role != .temporary else { return }
        if lock.skippedReserved, index == nil { try changing { try file.mendFreePages() } }
        try systemCall("sync \(file.descriptor.name)") { fdatasync(file.descriptor.number) }
        try unsyncedFolder?.sync()
        unsyncedFolder = nil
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

    /// The field holds 1 for 65,536.
    private static func declaresSmallPages(_ header: UnsafeRawBufferPointer) -> Bool {
        header.count >= headerSize && (2..<smallestPage).contains(Int(header[16]) << 8 | Int(header[17]))
    }

    private func flush() throws {
        guard !batch.bytes.isEmpty else { return }
        try changing { try batch.bytes.withUnsafeBytes { try file.write($0, at: batch.offset) } }
        batch.clear()
    }

    private func refresh() throws {
        if role != .temporary { try file.refreshSize() }
    }

    private func reading<Result>(_ body: (_ isRetry: Bool) throws -> Result) throws -> Result {
        try checkIsOpen()
        try flush()
        do {
            return try body(false)
        } catch let error as AppKineticsError where error.code == .damaged {
            return try file.descriptor.locked(exclusively: false) { try body(true) }
        }
    }

    private func changing(_ body: () throws -> Void) throws {
        try checkIsOpen()
        guard role != .temporary else { return try body() }
        try file.descriptor.locked(exclusively: true) {
            // With a stale length, a write would fill what others have added with zeros.
            try refresh()
            try body()
        }
    }
}

extension PagedFile {
    /// SQLite does not journal a free page that it reuses, so a rollback leaves one torn. Its contents mean nothing,
    /// but `VACUUM` and backups read it.
    fileprivate func mendFreePages() throws {
        func bytes(at offset: Int, count: Int) throws -> [UInt8]? {
            var bytes = [UInt8](repeating: 0, count: count)
            do {
                return try bytes.withUnsafeMutableBytes { try read(into: $0, at: offset) } == count ? bytes : nil
            } catch let error as AppKineticsError where error.code == .damaged {
                return nil
            }
        }
        func number(_ bytes: [UInt8], at offset: Int) -> Int {
            bytes[offset...].prefix(4).reduce(0) { $0 << 8 | Int($1) }
        }

        guard let header = try bytes(at: 0, count: 100) else { return }
        let length = header[17] == 1 ? 65536 : Int(header[16]) << 8
        guard length >= SQLFile.smallestPage else { return }
        let (pages, zeros) = (1..<(size / length + 1), [UInt8](repeating: 0, count: length))
        var (next, seen) = (number(header, at: 32), Set<Int>())
        while pages.contains(next), seen.insert(next).inserted,
            let trunk = try bytes(at: (next - 1) * length, count: length)
        {
            for slot in 0..<min(number(trunk, at: 4), length / 4 - 2) {
                let leaf = number(trunk, at: 8 + 4 * slot)
                guard pages.contains(leaf), try bytes(at: (leaf - 1) * length, count: length) == nil else { continue }
                try zeros.withUnsafeBytes { try write($0, at: (leaf - 1) * length) }
            }
            next = number(trunk, at: 0)
        }
    }
}
