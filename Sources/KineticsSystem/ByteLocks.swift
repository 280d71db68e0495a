import CLinux
import Glibc

/// Open file description locks. Unlike POSIX's, they tell apart two descriptors of one process.
extension Descriptor {
    private static let getLockCommand: Int32 = 36
    private static let setLockCommand: Int32 = 37
    private static let awaitLockCommand: Int32 = 38

    /// False where another holder is in the way and `wait` is not set.
    package func setLock(_ kind: Int32, on bytes: Range<Int>, wait: Bool = false) throws -> Bool {
        let command = wait ? Self.awaitLockCommand : Self.setLockCommand
        return try ignoring(EAGAIN, EACCES) { try request(command, kind, bytes) } != nil
    }

    /// Where a lock starts that another holder has on any of the bytes, or nil where there is none.
    package func startOfOtherLock(on bytes: Range<Int>) throws -> Int? {
        let found = try request(Self.getLockCommand, F_WRLCK, bytes)
        return Int32(found.l_type) == F_UNLCK ? nil : found.l_start
    }

    /// Whether no process has the file open by another descriptor. It is also false where that cannot be told.
    package var isSoleDescriptorOfFile: Bool { ak_is_only_opening(number) }

    private func request(_ command: Int32, _ kind: Int32, _ bytes: Range<Int>) throws -> flock {
        var record = flock(
            l_type: Int16(kind), l_whence: Int16(SEEK_SET), l_start: bytes.lowerBound, l_len: bytes.count, l_pid: 0)
        try systemCall("lock \(name)") { fcntl(number, command, &record) }
        return record
    }
}
