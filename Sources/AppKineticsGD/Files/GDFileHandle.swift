import KineticsContainer
import KineticsSystem

/// `FileHandle`'s operations on a secure file. It is no subclass, as it has no descriptor of plain text to offer.
public final class GDFileHandle: NSObject, Sendable {
    private let opened: OpenFile?
    /// The first failure of a member that cannot throw.
    private let failure: Guarded<(any Error)?> = Guarded(nil)

    private var file: OpenFile {
        get throws {
            guard let opened else {
                throw NSError.files(.ioError, "This handle has no file. Make one with a path or a URL.")
            }
            return opened
        }
    }

    /// A handle without a file, to stand in until there is one. Reading and writing fail.
    public override init() { opened = nil }

    private init(path: String, mode: OpenFile.Mode) throws {
        opened = try withStore(path) { try $0.open($1, for: mode) }
    }

    private init?(logging member: String, path: String, mode: OpenFile.Mode) {
        opened = Runtime.shared.logging(member) { try withStore(path) { try $0.open($1, for: mode) } }
        guard opened != nil else { return nil }
    }

    /// Nil where the file cannot be opened.
    public convenience init?(forReadingAtPath path: String) {
        self.init(logging: #function, path: path, mode: .reading)
    }
    /// Nil where the file cannot be opened. It must exist.
    public convenience init?(forWritingAtPath path: String) {
        self.init(logging: #function, path: path, mode: .updating)
    }
    /// Nil where the file cannot be opened. It must exist.
    public convenience init?(forUpdatingAtPath path: String) {
        self.init(logging: #function, path: path, mode: .updating)
    }
    /// Opens a file for reading.
    public convenience init(forReadingFrom url: URL) throws { try self.init(path: securePath(url), mode: .reading) }
    /// Opens a file that exists for writing.
    public convenience init(forWritingTo url: URL) throws { try self.init(path: securePath(url), mode: .updating) }
    /// Opens a file that exists for reading and writing.
    public convenience init(forUpdating url: URL) throws { try self.init(path: securePath(url), mode: .updating) }

    /// Nil at the end of the file.
    public func read(upToCount count: Int) throws -> Data? {
        try reportingAsFileError { Optional(try file.read(upTo: count)).flatMap { $0.isEmpty ? nil : $0 } }
    }
    /// Nil at the end of the file.
    public func readToEnd() throws -> Data? { try read(upToCount: .max) }
    /// Writes at the offset, and moves past it.
    public func write(contentsOf data: some DataProtocol) throws {
        try reportingAsFileError { try Data(data).withUnsafeBytes(file.write) }
    }
    /// Where the next read or write happens.
    public func offset() throws -> UInt64 { offsetInFile }
    /// Moves to a place.
    public func seek(toOffset offset: UInt64) throws {
        try reportingAsFileError { try file.seek(to: Int(clamping: offset)) }
    }

    /// Moves to the end, and returns where that is.
    @discardableResult
    public func seekToEnd() throws -> UInt64 {
        try reportingAsFileError { try file.seek(to: file.size) }
        return offsetInFile
    }

    /// Sets the length, and moves to the end.
    public func truncate(atOffset offset: UInt64) throws {
        try reportingAsFileError { try file.truncate(to: Int(clamping: offset)) }
        try seek(toOffset: offset)
    }

    /// Returns once what was written is on the disk. It throws any failure that one of the older members met.
    public func synchronize() throws {
        if let earlier = failure.value { throw earlier }
        try reportingAsFileError { try file.sync() }
    }

    /// Lets go of the file. It throws any failure that one of the older members met.
    public func close() throws {
        opened?.close()
        if let earlier = failure.value { throw earlier }
    }

    // MARK: The older members, which on other platforms raise an exception

    /// Where the next read or write happens.
    public var offsetInFile: UInt64 { UInt64(opened?.offset ?? 0) }
    /// The rest of the file. It is empty at the end, or on failure.
    public var availableData: Data { readDataToEndOfFile() }
    /// Empty at the end, or on failure.
    public func readData(ofLength length: Int) -> Data {
        recordingFailure { try read(upToCount: length) ?? Data() } ?? Data()
    }
    /// Empty at the end, or on failure.
    public func readDataToEndOfFile() -> Data { readData(ofLength: .max) }
    /// See ``write(contentsOf:)``.
    public func write(_ data: Data) { recordingFailure { try write(contentsOf: data) } }
    /// See ``seek(toOffset:)``.
    public func seek(toFileOffset offset: UInt64) { recordingFailure { try seek(toOffset: offset) } }
    /// See ``seekToEnd()``.
    @discardableResult
    public func seekToEndOfFile() -> UInt64 { recordingFailure(seekToEnd) ?? offsetInFile }
    /// See ``truncate(atOffset:)``.
    public func truncateFile(atOffset offset: UInt64) { recordingFailure { try truncate(atOffset: offset) } }
    /// See ``synchronize()``.
    public func synchronizeFile() { recordingFailure(synchronize) }
    /// See ``close()``.
    public func closeFile() { recordingFailure(close) }

    @discardableResult
    private func recordingFailure<Success>(member: String = #function, _ body: () throws -> Success) -> Success? {
        let outcome = Result(catching: body)
        if case .failure(let error) = outcome { failure.withLock { $0 = $0 ?? error } }
        return Runtime.shared.logging(member, outcome.get)
    }
}
