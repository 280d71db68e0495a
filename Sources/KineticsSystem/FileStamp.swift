import Glibc

/// What tells one version of a program's file from the next.
package struct FileStamp: Codable, Hashable, Sendable {
    private struct Version: Codable, Hashable {
        let device: Int64
        let inode: Int64
        let size: Int
        let modified: Int64
        let isExecutable: Bool
    }

    private let path: String
    private let version: Version
    /// When the file or its name last changed, and when this stamp was taken, in nanoseconds since 1970.
    private let changed: Int64
    private let taken: Int64

    /// Nil where there is no file. It reads the disk.
    package init?(at path: String) {
        taken = readClock(CLOCK_REALTIME_COARSE)
        guard let status = try? Files.status(path), status.isRegularFile else { return nil }
        let raw = status.raw
        self.path = path
        changed = Self.nanoseconds(of: raw.st_ctim)
        version = Version(
            device: Int64(truncatingIfNeeded: raw.st_dev), inode: Int64(truncatingIfNeeded: raw.st_ino),
            size: status.size,
            modified: Self.nanoseconds(of: raw.st_mtim), isExecutable: raw.st_mode & 0o111 != 0)
    }

    /// The stamp for this process to go by. In another mount namespace the path may have led to another file all along.
    package var asSeenHere: FileStamp {
        guard let present = FileStamp(at: path), present.changed < taken else { return self }
        return present
    }

    /// Whether another version is there now. A build passes through a file that is missing, empty or not executable
    /// yet, and none of those could be launched.
    package var hasSuccessor: Bool {
        guard let present = FileStamp(at: path)?.version, present.size > 0,
            present.isExecutable || !version.isExecutable
        else { return false }
        return present != version
    }

    private static func nanoseconds(of time: timespec) -> Int64 {
        Int64(time.tv_sec) &* 1_000_000_000 &+ Int64(time.tv_nsec)
    }
}
