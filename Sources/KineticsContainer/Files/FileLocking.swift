import CLinux
import Glibc
import KineticsModel
import KineticsSystem

/// How the processes of an app take turns at a file that changes in place.
enum FileLocking: Sendable {
    /// `flock`, which release 0.1.0 takes too.
    case wholeFile
    /// One byte past those that SQLite locks. NFS turns `flock` into a lock on every byte, which would wait for ever
    /// behind SQLite's own.
    case oneByte

    private static let byte: Range<Int> = 0x4000_0200..<0x4000_0201

    /// Tests whether `flock` conflicts with byte locks on the container's file system. It uses a file that nobody else
    /// locks.
    init(for root: Descriptor) throws {
        let holder = try Files.openEntry(SecureFolder.idFile, in: root)
        let observer = try Files.openEntry(SecureFolder.idFile, in: root)
        guard try Self.wholeFile.lock(holder, exclusively: false, wait: false) else {
            throw AppKineticsError(errno: EWOULDBLOCK, "lock \(holder.name)")
        }
        self =
            try withExtendedLifetime(holder) { try observer.startOfOtherLock(on: Self.byte) } == nil
            ? .wholeFile : .oneByte
    }

    /// The lock lasts until the descriptor is closed. False if it is taken and `wait` is not set.
    @discardableResult
    func lock(_ file: Descriptor, exclusively: Bool, wait: Bool) throws -> Bool {
        guard self == .wholeFile else {
            return try file.setLock(exclusively ? F_WRLCK : F_RDLCK, on: Self.byte, wait: wait)
        }
        let operation = (exclusively ? LOCK_EX : LOCK_SH) | (wait ? 0 : LOCK_NB)
        return try ignoring(EWOULDBLOCK) { try systemCall("lock \(file.name)") { flock(file.number, operation) } }
            != nil
    }

    func holding<Result>(_ file: Descriptor, exclusively: Bool, _ body: () throws -> Result) throws -> Result {
        guard self == .oneByte else { return try file.locked(exclusively: exclusively, body) }
        try lock(file, exclusively: exclusively, wait: true)
        defer { _ = try? file.setLock(F_UNLCK, on: Self.byte) }
        return try body()
    }
}
