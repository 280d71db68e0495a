import KineticsSystem

/// A journal or a WAL that one connection has open.
///
/// After a crash, whatever SQLite had not synced may be torn or missing. In a plain file its checksums find the end. Here
/// such a page does not open, so it is given to SQLite as zeros, and the same checks find the same end.
final class SQLLog {
    enum Kind { case journal, wal }

    /// SQLite writes this much of a journal's header last, to say that the records after it are complete.
    private static let recordCountSize: Int = 12
    private static let mostHeldBytes: Int = 128 << 10

    let file: PagedFile
    let path: SecurePath
    private let kind: Kind
    private var unsyncedFolder: Descriptor?
    /// Frames that wait to be sealed together. Nobody else reads a frame before its transaction commits.
    private var held: [UInt8] = []
    private var heldOffset: Int = 0
    /// Set until a transaction's first write.
    private var isAtStart: Bool = true
    /// Set between the header of a commit frame and its page.
    private var isCommitting: Bool = false
    /// How far this connection has written. It has not crashed since, so nothing below this can be torn.
    private var writtenEnd: Int = 0
    /// How far the log is complete, and will be trusted once it is synced.
    private var completeEnd: Int?

    /// `unsyncedFolder` is the log's folder, where the log may be new.
    init(_ file: PagedFile, kind: Kind, path: SecurePath, unsyncedFolder: Descriptor?) {
        self.file = file
        self.kind = kind
        self.path = path
        self.unsyncedFolder = unsyncedFolder
        file.isLog = true
    }

    /// Whether a write leaves the stored bytes of all other frames untouched.
    var sealsEachFrame: Bool {
        if case .frames = file.layout { return true }
        return false
    }

    // MARK: Reading

    /// Whether a crash explains that these bytes do not open.
    func mayBeTorn(_ bytes: Range<Int>) throws -> Bool {
        // Readers fetch single pages, and only of frames that were committed.
        if kind == .wal, bytes.count != WALFormat.headerSize, !WALFormat.isWholeFrame(bytes.count) { return false }
        let synced = try file.locked(exclusively: false) { try file.syncedSize() }
        return bytes.lowerBound >= max(writtenEnd, synced)
    }

    /// A journal's checksum samples only some bytes of a page, so zeros could pass it. SQLite also takes a short read
    /// of a page as the journal's end, but a short read of anything else as an error.
    func endsAtShortRead(of count: Int) -> Bool { kind == .journal && count >= SQLFile.smallestPage }

    // MARK: Writing

    func write(_ bytes: UnsafeRawBufferPointer, at offset: Int) throws {
        // In exclusive locking mode a log stays open, and only its header shows that it is being used again.
        if offset == 0, bytes.count != Self.recordCountSize { endTransaction() }
        let isFrameHeader = kind == .wal && bytes.count == WALFormat.frameHeaderSize
        let followsHeld = !held.isEmpty && offset == heldOffset + held.count
        if !followsHeld || (isFrameHeader && held.count >= Self.mostHeldBytes) { try flush() }
        // A new frame's page comes next. A header that is written again, with a new checksum, comes alone.
        let startsFrame = isFrameHeader && offset >= writtenEnd
        if startsFrame || !held.isEmpty {
            if held.isEmpty { heldOffset = offset }
            held.append(contentsOf: bytes)
        } else {
            try store(bytes, at: offset)
        }
        // A write of one byte does not extend the log. SQLite makes it only to invalidate an old header past the end of
        // a reused journal.
        if bytes.count > 1 { writtenEnd = max(writtenEnd, offset + bytes.count) }
        if isFrameHeader {
            isCommitting = WALFormat.isCommit(frameHeader: bytes)
        } else if isCommitting {
            isCommitting = false
            try flush()
            completeEnd = offset + bytes.count
        } else if kind == .journal {
            completeEnd = bytes.count == Self.recordCountSize ? writtenEnd : nil
        }
    }

    func flush() throws {
        guard !held.isEmpty else { return }
        try held.withUnsafeBytes { try store($0, at: heldOffset) }
        held.removeAll(keepingCapacity: true)
    }

    func truncate(to length: Int) throws {
        try flush()
        writtenEnd = min(writtenEnd, length)
        completeEnd = nil
        try file.changing { try file.truncate(to: length) }
    }

    func sync() throws {
        try flush()
        try file.descriptor.syncData()
        try unsyncedFolder?.sync()
        unsyncedFolder = nil
        // In the layout of release 0.1.0 the next write shares a page with this one, and may still tear it.
        guard let end = completeEnd.take(), file.layout != .paged else { return }
        // The commit is on the disk already, so a failure to record the synced length must not fail it.
        try? file.locked(exclusively: true) { try file.noteSynced(upTo: end) }
    }

    /// Frames that are still held when the write lock is released were rolled back. They are dropped, since the next
    /// writer will use their place.
    func endTransaction() {
        held.removeAll(keepingCapacity: true)
        isAtStart = true
        isCommitting = false
        writtenEnd = 0
        completeEnd = nil
    }

    private func store(_ bytes: UnsafeRawBufferPointer, at offset: Int) throws {
        try file.changing {
            // Synced bytes are written over when a log starts again, or after a writer was killed as it committed.
            if isAtStart { try file.forgetSynced(from: offset) }
            isAtStart = false
            try file.write(bytes, at: offset)
        }
    }
}
