import FoundationEssentials
import KineticsContainer
import KineticsSystem

/// An open secure file that can be read and changed at any place.
///
/// ```swift
/// let log = try await app.files.open("sync.log", for: .appending)
/// try await log.write(Data("done\n".utf8))
/// ```
///
/// Each call is atomic among all the app's processes. Changes reach the disk on ``sync()``. If the process is killed,
/// an append is there whole or not at all, and an overwrite may be there in part. A power cut keeps all that was synced,
/// and some start of what was appended since.
public final class SecureFileHandle: Sendable {
    /// What a handle may do.
    public enum Mode: Sendable {
        /// Read a file.
        case reading
        /// Read and write a file that exists.
        case updating
        /// Write at the end, wherever other processes have left it. The file is made if need be.
        case appending
    }

    private let file: OpenFile
    /// Calls wait here and not on a worker, or those of one handle could take all the workers of the process.
    private let turnstile: Turnstile = Turnstile()

    init(_ file: OpenFile) { self.file = file }

    deinit { file.close() }

    /// Where the next read or write happens.
    public var offset: Int { file.offset }

    /// The file's length now.
    public func size() async throws -> Int { try await inTurn { try self.file.size } }

    /// Moves to a place. Writing past the end fills the gap with zeros.
    public func seek(to offset: Int) throws { try file.seek(to: offset) }

    /// Fewer bytes than `count` mean the end of the file.
    public func read(upTo count: Int) async throws -> Data {
        try await inTurn { try self.file.read(upTo: count) }
    }

    /// Writes all of `data`, and moves past it.
    public func write(_ data: Data) async throws {
        try await inTurn { try data.withUnsafeBytes(self.file.write) }
    }

    /// Shortens the file, or lengthens it with zeros. The offset stays.
    public func truncate(to length: Int) async throws {
        try await inTurn { try self.file.truncate(to: length) }
    }

    /// Returns once what was written is on the disk.
    public func sync() async throws { try await inTurn { try self.file.sync() } }

    /// Lets go of the file, as dropping the handle does.
    public func close() { file.close() }

    private func inTurn<Result: Sendable>(_ work: @escaping @Sendable () throws -> Result) async throws -> Result {
        try await turnstile.pass { try await Workers.run { _ in try work() } }
    }
}
