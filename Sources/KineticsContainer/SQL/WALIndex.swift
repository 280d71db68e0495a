import CSQLite
import Glibc
import KineticsModel
import KineticsSystem
import Synchronization

/// The memory that a database's connections share to find pages in its WAL. It is a plain file of page numbers,
/// salts and checksums. It lies in the staging folder, which is cleared of files whose lock nobody holds.
final class WALIndex {
    static let writeLock: Int32 = 0
    private static let firstLockByte: Int = 120

    private let store: FileStore
    private let name: String
    private let file: Descriptor
    private var regions: [Int: UnsafeMutableRawBufferPointer] = [:]

    init(for database: Descriptor, in store: FileStore) throws {
        let name = try ContainerFolder.walIndexPrefix + String(database.status().raw.st_ino)
        let locking = try store.container.locking
        file = try store.locked {
            let file = try Files.open(
                name, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK, in: store.staging(), calling: "a WAL index")
            // An index that no connection has locked may be stale, so it is emptied. SQLite then rebuilds it from the
            // WAL.
            if try locking.lock(file, exclusively: true, wait: false) { try file.truncate(to: 0) }
            try locking.lock(file, exclusively: false, wait: true)
            return file
        }
        self.store = store
        self.name = name
    }

    deinit { for region in regions.values { munmap(region.baseAddress, region.count) } }

    static func barrier() { atomicMemoryFence(ordering: .sequentiallyConsistent) }

    /// Nil where the region does not exist yet, unless `extending`.
    func map(_ region: Int, size: Int, extending: Bool) throws -> UnsafeMutableRawPointer? {
        let start = region * size
        let end = (region + 1) * size
        // A mapping must begin on one of the kernel's pages, which may be larger than a region.
        let lead = start % Int(getpagesize())
        if let known = regions[region]?.baseAddress { return known + lead }
        if try file.status().size < end {
            guard extending else { return nil }
            // With the blocks reserved, a full disk is an error here and not a SIGBUS later.
            let failure = posix_fallocate(file.number, start, size)
            guard failure == 0 else { throw AppKineticsError(errno: failure, "extend \(file.name)") }
        }
        guard let address = mmap(nil, lead + size, PROT_READ | PROT_WRITE, MAP_SHARED, file.number, start - lead),
            Int(bitPattern: address) != -1
        else { throw AppKineticsError(errno: errno, "map \(file.name)") }
        regions[region] = UnsafeMutableRawBufferPointer(start: address, count: lead + size)
        return address + lead
    }

    /// False where another connection is in the way.
    func lock(_ slots: Range<Int>, flags: Int32) throws -> Bool {
        let kind: Int32 =
            if flags & SQLITE_SHM_UNLOCK != 0 {
                F_UNLCK
            } else if flags & SQLITE_SHM_SHARED != 0 {
                F_RDLCK
            } else {
                F_WRLCK
            }
        return try file.setLock(
            kind, on: (Self.firstLockByte + slots.lowerBound)..<(Self.firstLockByte + slots.upperBound))
    }

    func remove() throws { try store.locked { try Files.remove(name, in: store.staging()) } }
}
