import CSQLite
import Glibc
import KineticsSystem

/// SQLite's five lock levels, on the bytes that it uses itself.
final class DatabaseLock {
    private static let pending: Range<Int> = 0x4000_0000..<0x4000_0001
    private static let reserved: Range<Int> = 0x4000_0001..<0x4000_0002
    private static let shared: Range<Int> = 0x4000_0002..<0x4000_0200

    /// SQLite goes straight from shared to exclusive to roll back a hot journal, and to close a WAL.
    private(set) var skippedReserved: Bool = false
    private let file: Descriptor
    private var level: Int32 = SQLITE_LOCK_NONE

    init(_ file: Descriptor) { self.file = file }

    /// False where another connection is in the way.
    func raise(to wanted: Int32) throws -> Bool {
        guard wanted > level else { return true }
        switch wanted {
        case SQLITE_LOCK_SHARED:
            // A waiting writer holds the pending byte, so that new readers cannot starve it.
            guard try file.setLock(F_RDLCK, on: Self.pending) else { return false }
            defer { _ = try? file.setLock(F_UNLCK, on: Self.pending) }
            guard try file.setLock(F_RDLCK, on: Self.shared) else { return false }
        case SQLITE_LOCK_RESERVED:
            guard try file.setLock(F_WRLCK, on: Self.reserved) else { return false }
        default:
            if level < SQLITE_LOCK_PENDING {
                guard try file.setLock(F_WRLCK, on: Self.pending) else { return false }
                skippedReserved = level == SQLITE_LOCK_SHARED
                level = SQLITE_LOCK_PENDING
            }
            guard try file.setLock(F_WRLCK, on: Self.shared) else { return false }
        }
        level = wanted
        return true
    }

    func lower(to wanted: Int32) throws {
        guard wanted < level else { return }
        let keepsShared = wanted == SQLITE_LOCK_SHARED
        if keepsShared { _ = try file.setLock(F_RDLCK, on: Self.shared) }
        _ = try file.setLock(
            F_UNLCK, on: Self.pending.lowerBound..<(keepsShared ? Self.reserved : Self.shared).upperBound)
        level = wanted
        skippedReserved = false
    }

    func isReserved() throws -> Bool {
        try level > SQLITE_LOCK_SHARED || file.startOfOtherLock(on: Self.reserved) != nil
    }

    /// A connection holds the shared lock for as long as it has the WAL open.
    func hasOtherHolders() throws -> Bool { try file.startOfOtherLock(on: Self.shared) != nil }
}
