import CLinux
import Glibc
import KineticsModel
import Synchronization

/// An open file descriptor, closed when the last reference to it goes.
package final class Descriptor: Sendable {
    package static let standardInput: Descriptor = Descriptor(0, name: "standard input")
    package static let standardOutput: Descriptor = Descriptor(1, name: "standard output")
    package static let standardError: Descriptor = Descriptor(2, name: "standard error")

    package let number: Int32
    /// What errors call it.
    package let name: String
    private let closesOnWorker: Atomic<Bool> = Atomic(false)

    package init(_ number: Int32, name: String) {
        self.number = number
        self.name = name
    }

    deinit {
        if closesOnWorker.load(ordering: .relaxed) {
            Workers.discard(Descriptor(number, name: name))
        } else {
            close(number)
        }
    }

    /// For one whose close a peer can make block, so that it does not matter which thread lets go of it last.
    package func closeOnWorker() { closesOnWorker.store(true, ordering: .relaxed) }

    /// Opens /dev/null on each standard stream that is closed. Otherwise the next file to be opened would get that
    /// number, and the program's messages would be written into it.
    ///
    /// Input and output are opened the wrong way round, so that using them still fails. Closed input must not read as
    /// an empty file, and a write to closed output must not seem to succeed.
    package static func occupyStandardStreams() {
        for (number, flags) in zip(Int32(0)..., [O_WRONLY, O_RDONLY, O_WRONLY]) where fcntl(number, F_GETFD) == -1 {
            _ = open("/dev/null", flags)
        }
    }

    package static func pipe() throws -> (reader: Descriptor, writer: Descriptor) {
        var ends: [Int32] = [-1, -1]
        try systemCall("make a pipe") { ak_pipe(&ends) }
        return (Descriptor(ends[0], name: "a pipe"), Descriptor(ends[1], name: "a pipe"))
    }

    /// A file in memory that holds `contents`, positioned at its start.
    package static func inMemory(_ contents: [UInt8] = []) throws -> Descriptor {
        let file = Descriptor(try systemCall("make a file in memory") { ak_memfd("appkinetics") }, name: "memory")
        try contents.withUnsafeBytes { try file.write($0, at: 0) }
        return file
    }

    package var isTerminal: Bool { isatty(number) == 1 }

    package func status() throws -> FileStatus {
        var raw = stat()
        try systemCall("examine \(name)") { fstat(number, &raw) }
        return FileStatus(raw)
    }

    package func setNonblocking() throws {
        try systemCall("configure \(name)") { fcntl(number, F_SETFL, fcntl(number, F_GETFL) | O_NONBLOCK) }
    }

    /// One read at the current position. Zero means the end.
    package func readSome(into buffer: UnsafeMutableRawBufferPointer) throws -> Int {
        try systemCall("read \(name)") { Glibc.read(number, buffer.baseAddress, buffer.count) }
    }

    /// The same, for a pipe or a terminal that may stay silent for long. The wait ends if `checkCancellation` throws.
    package func readSome(into buffer: UnsafeMutableRawBufferPointer, checkCancellation: () throws -> Void) throws
        -> Int
    {
        var waiting = pollfd(fd: number, events: Int16(POLLIN), revents: 0)
        repeat {
            try checkCancellation()
        } while try systemCall("read \(name)", { poll(&waiting, 1, 100) }) == 0
        return try readSome(into: buffer)
    }

    /// Fills `buffer` from `offset`, or from the current position. A smaller count means the end.
    package func read(into buffer: UnsafeMutableRawBufferPointer, at offset: Int? = nil) throws -> Int {
        var filled = 0
        while let base = buffer.baseAddress, filled < buffer.count {
            let count = try systemCall("read \(name)") {
                offset.map { pread(number, base + filled, buffer.count - filled, $0 + filled) }
                    ?? Glibc.read(number, base + filled, buffer.count - filled)
            }
            if count == 0 { break }
            filled += count
        }
        return filled
    }

    /// Everything from the current position on, unless that is more than `limit` bytes.
    package func readToEnd(limit: Int) throws -> [UInt8] {
        var contents: [UInt8] = []
        var block = [UInt8](repeating: 0, count: 16384)
        while true {
            let count = try block.withUnsafeMutableBytes(readSome)
            if count == 0 { break }
            contents += block[..<count]
            guard contents.count <= limit else {
                throw AppKineticsError(
                    .limitExceeded, "Cannot read \(name): it is over the limit of \(limit.byteSize).")
            }
        }
        return contents
    }

    /// Writes all of `bytes` at `offset`, or at the current position.
    package func write(_ bytes: UnsafeRawBufferPointer, at offset: Int? = nil) throws {
        var written = 0
        while let base = bytes.baseAddress, written < bytes.count {
            written += try systemCall("write \(name)") {
                offset.map { pwrite(number, base + written, bytes.count - written, $0 + written) }
                    ?? Glibc.write(number, base + written, bytes.count - written)
            }
        }
    }

    package func write(_ bytes: [UInt8]) throws { try bytes.withUnsafeBytes { try write($0) } }

    package func write(_ text: String) throws { try write(text.nativeBytes) }

    /// Writes all that `source` has left.
    package func write(contentsOf source: Descriptor) throws {
        var block = [UInt8](repeating: 0, count: 256 << 10)
        while true {
            let count = try block.withUnsafeMutableBytes(source.readSome)
            if count == 0 { break }
            try block.withUnsafeBytes { try write(UnsafeRawBufferPointer(rebasing: $0[..<count])) }
        }
    }

    package func sync() throws { try systemCall("sync \(name)") { fsync(number) } }

    /// Syncs the contents and the length, but not the times.
    package func syncData() throws { try systemCall("sync \(name)") { fdatasync(number) } }

    package func truncate(to length: Int) throws { try systemCall("shorten \(name)") { ftruncate(number, length) } }

    /// Takes an exclusive lock that lasts until the descriptor is closed. False if it is taken and `wait` is not set.
    @discardableResult
    package func lock(wait: Bool) throws -> Bool {
        try ignoring(EWOULDBLOCK) { try systemCall("lock \(name)") { flock(number, LOCK_EX | (wait ? 0 : LOCK_NB)) } }
            != nil
    }

    /// Runs `body` under the file's lock, which other descriptors of it respect, in this process too.
    package func locked<Result>(exclusively: Bool, _ body: () throws -> Result) throws -> Result {
        try systemCall("lock \(name)") { flock(number, exclusively ? LOCK_EX : LOCK_SH) }
        // A child that is between fork and exec shares the descriptor, so closing it would not be enough.
        defer { flock(number, LOCK_UN) }
        return try withExtendedLifetime(self, body)
    }

    /// A short path to this descriptor's file, however long its real one is.
    package var shortPath: String { "/proc/self/fd/\(number)" }
}

package struct FileStatus: Sendable {
    package let raw: stat

    package init(_ raw: stat) { self.raw = raw }

    package var size: Int { raw.st_size }
    package var isRegularFile: Bool { raw.st_mode & S_IFMT == S_IFREG }
    package var isFolder: Bool { raw.st_mode & S_IFMT == S_IFDIR }
    package var isLink: Bool { raw.st_mode & S_IFMT == S_IFLNK }

    package func isSameFile(as other: FileStatus) -> Bool {
        raw.st_dev == other.raw.st_dev && raw.st_ino == other.raw.st_ino
    }
}

extension Int {
    /// A number of bytes as people read it, such as "16 MiB".
    package var byteSize: String {
        for (shift, unit) in [(30, "GiB"), (20, "MiB"), (10, "KiB")] where self >= 1 << shift {
            let tenths = ((self >> (shift - 10)) * 10) >> 10
            return "\(tenths / 10)\(tenths % 10 == 0 ? "" : ".\(tenths % 10)") \(unit)"
        }
        return "\(self) B"
    }
}

/// The soft limit on this process's descriptors.
package enum DescriptorLimit {
    private static let resource: __rlimit_resource_t = __rlimit_resource_t(RLIMIT_NOFILE.rawValue)

    /// Setting it goes no higher than the hard limit.
    package static var current: Int {
        get { Int(clamping: limits.rlim_cur) }
        set {
            var wanted = limits
            wanted.rlim_cur = min(rlim_t(newValue), wanted.rlim_max)
            setrlimit(resource, &wanted)
        }
    }

    private static var limits: rlimit {
        var limits = rlimit()
        getrlimit(resource, &limits)
        return limits
    }
}
