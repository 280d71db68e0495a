import KineticsModel
import KineticsSystem

/// A file that changes in place, as bytes at offsets.
///
/// Its length is written after the pages that it covers, which is enough against a kill. Against a power cut it also
/// keeps a synced length: what lies below that is on the disk, so a page there that does not open is damage. Above it,
/// such a page just marks the end of the file.
///
/// One thread uses it at a time, and takes its lock where others may have it open.
package final class PagedFile {
    package let descriptor: Descriptor
    let layout: FileHeader.Layout
    /// The length as of the last `refreshSize`, or of this object's own last change.
    package private(set) var size: Int = 0
    /// Set for a journal or a WAL. SQLite writes those from the start on, and never reads what lies past its last write.
    var isLog: Bool = false
    private let pages: SealedPages
    private let locking: FileLocking
    /// Set while the length that the file claims is not `size`.
    private var lengthFault: LengthFault?

    private enum LengthFault { case unreadable, pastTheEnd }

    /// With `isNew` it writes the length of an empty file. Otherwise call `refreshSize` first.
    init(_ descriptor: Descriptor, header: FileHeader, locking: FileLocking, isNew: Bool = false) throws {
        self.descriptor = descriptor
        self.locking = locking
        layout = header.layout
        pages = try SealedPages(descriptor, header: header)
        if isNew { try setSize(0) }
    }

    /// Runs `body` under the file's lock, which other descriptors of it respect, in this process too.
    func locked<Result>(exclusively: Bool, _ body: () throws -> Result) throws -> Result {
        try locking.holding(descriptor, exclusively: exclusively, body)
    }

    // MARK: Length

    /// A WAL has whole frames only, so the pages that are there give its length.
    private var storesLength: Bool {
        if case .frames = layout { return false }
        return true
    }

    /// Reads the length, which another process may have changed.
    ///
    /// With `estimating`, a length that does not open is taken from the pages that are there. That is for SQLite, which
    /// knows from a file's contents where it ends. Estimate only under the lock, since a length that is being written
    /// does not open either.
    package func refreshSize(estimating: Bool = false) throws {
        guard storesLength else {
            size = try pages.storedLength()
            return
        }
        guard let claimed = try pages.read(.length) else {
            guard estimating else { throw SealedFile.damage(descriptor) }
            size = try pages.storedLength()
            lengthFault = .unreadable
            return
        }
        let knownEnd = lengthFault == .pastTheEnd ? size : nil
        size = claimed
        lengthFault = nil
        if let knownEnd { try findEnd(from: knownEnd) }
    }

    /// Finds how much of what was appended since the last sync has reached the disk. Call it once, under the lock.
    func findEnd() throws {
        if layout == .sectors, lengthFault == nil { try findEnd(from: 0) }
    }

    private func findEnd(from knownEnd: Int) throws {
        var end = max(knownEnd, try syncedSize())
        guard end < size else { return }
        try pages.read(pages.pages(holding: end..<size)) { page, plain in
            let held = pages.bytes(of: page)
            end = max(end, held.lowerBound + plain.count)
            return plain.count == held.count
        }
        guard end < size else { return }
        size = end
        lengthFault = .pastTheEnd
    }

    /// How much of the file is known to be on the disk.
    func syncedSize() throws -> Int {
        if let synced = try pages.read(.syncedLength) { return synced }
        // A log may never have been synced. A file of sectors has this field from the start.
        guard layout != .sectors else { throw SealedFile.damage(descriptor) }
        return 0
    }

    /// Call it after a sync, under the lock. It need not be synced itself: if a power cut loses it, the older and
    /// smaller synced length still holds.
    func noteSynced(upTo length: Int) throws { try pages.write(length, to: .syncedLength) }

    /// Lowers the synced length to `offset` before a change there, so that a power cut in that change is not taken for
    /// damage.
    func forgetSynced(from offset: Int) throws {
        guard try offset < syncedSize() else { return }
        try pages.write(offset, to: .syncedLength)
        try descriptor.syncData()
    }

    // MARK: Contents

    /// Fills `buffer` from `offset`, and returns how much there was.
    package func read(into buffer: UnsafeMutableRawBufferPointer, at offset: Int) throws -> Int {
        guard offset < size else { return 0 }
        let wanted = offset..<(offset + min(buffer.count, size - offset))
        var copied = 0
        try pages.read(pages.pages(holding: wanted)) { page, plain in
            let held = pages.bytes(of: page)
            let source = UnsafeRawBufferPointer(rebasing: plain.prefix(held.count))
            copied += Self.copy(source, at: held.lowerBound, into: buffer, covering: wanted)
            return true
        }
        guard copied == wanted.count else { throw SealedFile.damage(descriptor) }
        return copied
    }

    /// Nil where the file ends before these bytes do, or they do not open.
    func intactBytes(at offset: Int, count: Int) throws -> [UInt8]? {
        var bytes = [UInt8](repeating: 0, count: count)
        do {
            return try bytes.withUnsafeMutableBytes { try read(into: $0, at: offset) } == count ? bytes : nil
        } catch let error as AppKineticsError where error.code == .damaged {
            return nil
        }
    }

    /// A gap between the end and `offset` reads as zeros.
    package func write(_ bytes: UnsafeRawBufferPointer, at offset: Int) throws {
        guard !bytes.isEmpty else { return }
        var start = min(offset, size)
        if isLog, size > 0 {
            // SQLite skips the rest of a page that it has synced, so that the page need not be written again.
            let nextPage = pages.bytes(of: pages.page(at: size - 1)).upperBound
            if offset >= nextPage { start = nextPage }
        }
        try rewrite(start..<(offset + bytes.count), placing: bytes, at: offset)
    }

    /// With `inOrder`, a power cut cannot leave the old length without its pages.
    package func truncate(to length: Int, inOrder: Bool = false) throws {
        guard length < size else {
            try rewrite(size..<length, placing: UnsafeRawBufferPointer(start: nil, count: 0), at: length)
            return
        }
        if lengthFault == .pastTheEnd { try dropLostTail() }
        try forgetSynced(from: length)
        try setSize(length)
        if inOrder { try descriptor.syncData() }
        if layout == .sectors, length > 0 {
            // The last sector must stop counting what was cut off, or that could pass for part of a later append.
            let last = try bytes(in: (length - 1)..<length)
            try last.withUnsafeBytes { try write($0, at: length - 1) }
        }
        try pages.cut(to: length)
    }

    /// Seals every page that `range` touches anew. What it covers outside `bytes` is zeros.
    private func rewrite(_ range: Range<Int>, placing bytes: UnsafeRawBufferPointer, at offset: Int) throws {
        guard !range.isEmpty else { return }
        if lengthFault == .pastTheEnd { try dropLostTail() }
        let touched = pages.pages(holding: range)
        let before = pages.bytes(of: touched.lowerBound).lowerBound..<range.lowerBound
        let after =
            range.upperBound..<max(range.upperBound, min(size, pages.bytes(of: touched.upperBound - 1).upperBound))
        let head = try self.bytes(in: before)
        var tail: [UInt8] = []
        do {
            tail = try self.bytes(in: after)
        } catch let error as AppKineticsError where error.code == .damaged && isLog {
            // A crash tore this page, and SQLite is now writing over what it could not use.
        }
        let length = max(size, range.upperBound)
        try pages.write(touched, length: length) { page, plain in
            let held = pages.bytes(of: page)
            head.withUnsafeBytes { _ = Self.copy($0, at: before.lowerBound, into: plain, covering: held) }
            _ = Self.copy(bytes, at: offset, into: plain, covering: held)
            tail.withUnsafeBytes { _ = Self.copy($0, at: after.lowerBound, into: plain, covering: held) }
        }
        if length > size || lengthFault != nil { try setSize(length) }
    }

    /// A power cut can lose some pages of an append and keep later ones. Those are removed before anything new is
    /// written, or after a second power cut they could be read as the continuation of the new data.
    private func dropLostTail() throws {
        try setSize(size)
        try pages.cut(to: size)
        try descriptor.syncData()
    }

    private func bytes(in range: Range<Int>) throws -> [UInt8] {
        guard !range.isEmpty else { return [] }
        var bytes = [UInt8](repeating: 0, count: range.count)
        _ = try bytes.withUnsafeMutableBytes { try read(into: $0, at: range.lowerBound) }
        return bytes
    }

    private func setSize(_ length: Int) throws {
        if storesLength { try pages.write(length, to: .length) }
        size = length
        lengthFault = nil
    }

    /// `source` lies at `offset` in the file, and `target` stands for `range` of it. Returns how much they share.
    private static func copy(
        _ source: UnsafeRawBufferPointer, at offset: Int, into target: UnsafeMutableRawBufferPointer,
        covering range: Range<Int>
    ) -> Int {
        let shared = (offset..<(offset + source.count)).clamped(to: range)
        guard !shared.isEmpty else { return 0 }
        let part = UnsafeRawBufferPointer(rebasing: source[(shared.lowerBound - offset)..<(shared.upperBound - offset)])
        UnsafeMutableRawBufferPointer(rebasing: target[(shared.lowerBound - range.lowerBound)...]).copyMemory(
            from: part)
        return shared.count
    }
}
