import FoundationEssentials
import KineticsModel
import KineticsSystem

/// An open secure file with a position. Each call blocks, and is atomic among all threads and processes.
package final class OpenFile: Sendable {
    package enum Mode: Sendable {
        case reading
        /// Reading and writing. The file must exist.
        case updating
        /// Every write goes to the end, wherever another process has left that. The file is made if need be.
        case appending
    }

    enum Content {
        case sealed(SealedFile)
        case paged(PagedFile)
    }

    private struct State {
        var content: Content?
        var isClosed: Bool = false
        var position: Int = 0
        /// How much this handle has added since it last synced.
        var unsyncedGrowth: Int = 0
    }

    /// This is larger than any disk, and small enough that sums of offsets cannot overflow.
    private static let largestOffset: Int = 1 << 50
    /// Opening a file reads all of it that was never synced, to find its end. Syncing this often keeps that quick.
    private static let mostUnsyncedBytes: Int = 16 << 20

    private let mode: Mode
    private let store: FileStore
    private let state: Guarded<State>

    init(_ content: Content, mode: Mode, store: FileStore) throws {
        self.mode = mode
        self.store = store
        state = Guarded(State(content: content))
        // A damaged length is reported now, and not by the first read.
        _ = try size
    }

    deinit { syncAndRelease() }

    package var offset: Int { state.withLock { $0.position } }

    package var size: Int { get throws { try using(exclusively: false) { content, _ in content.size } } }

    package func seek(to offset: Int) throws {
        try Self.check(offset)
        state.withLock { $0.position = offset }
    }

    package func read(into buffer: UnsafeMutableRawBufferPointer) throws -> Int {
        try using(exclusively: false) { content, state in
            let count = try content.read(into: buffer, at: min(state.position, content.size))
            state.position += count
            return count
        }
    }

    /// Fewer bytes than `count` mean the end.
    package func read(upTo count: Int) throws -> Data {
        try Self.check(min(count, 0))
        return try using(exclusively: false) { content, state in
            let start = min(state.position, content.size)
            let data = try Data(reading: min(count, content.size - start)) {
                try content.read(into: $0, at: start + $1)
            }
            state.position += data.count
            return data
        }
    }

    package func write(_ bytes: UnsafeRawBufferPointer) throws {
        try changing { file, position in
            if mode == .appending, !bytes.isEmpty { position = file.size }
            try file.write(bytes, at: position)
            position += bytes.count
        }
    }

    /// The position does not move.
    package func truncate(to length: Int) throws {
        try Self.check(length)
        try changing { file, _ in try file.truncate(to: length, inOrder: file.layout != .sectors) }
    }

    package func sync() throws {
        try using(exclusively: mode != .reading) { content, state in
            guard case .paged(let file) = content else { return }
            try sync(file)
            state.unsyncedGrowth = 0
        }
    }

    /// It does not wait for the disk.
    package func close() {
        state.withLock { state in
            state.isClosed = true
            if state.unsyncedGrowth == 0 {
                state.content = nil
            } else {
                Workers.submit { self.syncAndRelease() }
            }
        }
    }

    /// Syncs what was added, so that from now on a file that has been cut short is known to be damaged.
    private func syncAndRelease() {
        let unsynced: PagedFile? = state.withLock { state in
            guard case .paged(let file) = state.content.take(), state.unsyncedGrowth > 0 else { return nil }
            state.unsyncedGrowth = 0
            return file
        }
        guard let file = unsynced else { return }
        try? file.locked(exclusively: true) {
            try file.refreshSize()
            try sync(file)
        }
    }

    private func sync(_ file: PagedFile) throws {
        try file.descriptor.sync()
        if mode != .reading, file.layout == .sectors { try file.noteSynced(upTo: file.size) }
    }

    private func changing(_ change: (PagedFile, _ position: inout Int) throws -> Void) throws {
        guard mode != .reading else {
            throw AppKineticsError(
                .permissionDenied, "The file is open for reading only. Open it for updating or appending.")
        }
        try using(exclusively: true) { content, state in
            guard case .paged(let file) = content else { preconditionFailure("A file is converted to be changed.") }
            let oldSize = file.size
            try change(file, &state.position)
            state.unsyncedGrowth += max(0, file.size - oldSize)
            if state.unsyncedGrowth > Self.mostUnsyncedBytes {
                try sync(file)
                state.unsyncedGrowth = 0
            }
        }
    }

    private func using<Result>(exclusively: Bool, _ body: (Content, inout State) throws -> Result) throws -> Result {
        try state.withLock { state in
            _ = try store.currentKeys
            guard let content = state.content, !state.isClosed else {
                throw AppKineticsError(.invalidArgument, "The file has been closed. Open it again.")
            }
            guard case .paged(let file) = content else { return try body(content, &state) }
            return try file.locked(exclusively: exclusively) {
                try file.refreshSize()
                return try body(content, &state)
            }
        }
    }

    private static func check(_ offset: Int) throws {
        guard (0...largestOffset).contains(offset) else {
            throw AppKineticsError(.invalidArgument, "\(offset) is not a place in a file, or a count of bytes.")
        }
    }
}

extension OpenFile.Content {
    var descriptor: Descriptor {
        switch self {
        case .sealed(let file): file.descriptor
        case .paged(let file): file.descriptor
        }
    }

    var size: Int {
        switch self {
        case .sealed(let file): file.size
        case .paged(let file): file.size
        }
    }

    func read(into buffer: UnsafeMutableRawBufferPointer, at offset: Int) throws -> Int {
        switch self {
        case .sealed(let file): try file.read(into: buffer, at: offset)
        case .paged(let file): try file.read(into: buffer, at: offset)
        }
    }

    /// Passes the whole contents to `body`, a block at a time, with its offset.
    func forEachBlock(_ body: (UnsafeRawBufferPointer, Int) throws -> Void) throws {
        let block = UnsafeMutableRawBufferPointer.allocate(byteCount: min(size, SealedFile.blockSize), alignment: 64)
        defer { block.deallocate() }
        var offset = 0
        repeat {
            let count = try read(into: block, at: offset)
            try body(UnsafeRawBufferPointer(rebasing: block[..<count]), offset)
            offset += count
        } while offset < size
    }
}

extension Data {
    /// `fill` gets the next part and how far in it lies. The data grows as its parts prove authentic, since a sparse
    /// file can claim any size.
    init(reading length: Int, _ fill: (UnsafeMutableRawBufferPointer, Int) throws -> Int) throws {
        let first = UnsafeMutableRawPointer.allocate(byteCount: Swift.min(length, 16 << 20), alignment: 16)
        self.init(
            bytesNoCopy: first, count: Swift.min(length, 16 << 20),
            deallocator: .custom { pointer, _ in pointer.deallocate() })
        var done = 0
        while true {
            _ = try withUnsafeMutableBytes { try fill(UnsafeMutableRawBufferPointer(rebasing: $0[done...]), done) }
            done = count
            guard done < length else { return }
            count = Swift.min(length, 2 * done)
        }
    }
}
