import Glibc
import KineticsCrypto
import KineticsModel
import KineticsSystem

/// A file that changes in place. Each page is sealed with a fresh nonce on every write, under the file's own key and
/// bound to its number. The length is sealed too, and written after the pages that it covers.
///
/// It takes no locks, and one thread uses it at a time.
package final class PagedFile {
    private static let overhead: Int = Cipher.Nonce.size + Cipher.tagSize
    /// Pages start here, so that those of 4 KiB on disk never straddle two of the kernel's, where a kill could tear them.
    private static let headerSize: Int = 4096
    private static let lengthIndex: UInt64 = .max
    private static let pagesPerCall: Int = 64

    package let descriptor: Descriptor
    let layout: FileHeader.Layout
    /// The plain bytes in a page.
    package let pageSize: Int
    /// As of the last `refreshSize`, or of this object's own last change.
    package private(set) var size: Int = 0
    private let cipher: Cipher
    private let plain: UnsafeMutableRawBufferPointer
    private var stored: [UInt8] = []

    /// With `isNew` it writes the length of an empty file.
    init(_ descriptor: Descriptor, header: FileHeader, isNew: Bool = false) throws {
        (self.descriptor, layout, cipher) = (descriptor, header.layout, try Cipher(key: header.key))
        pageSize = header.layout == .database ? 4096 : 4096 - Self.overhead
        plain = .allocate(byteCount: pageSize, alignment: 64)
        isNew ? try setSize(0) : try refreshSize()
    }

    deinit { plain.deallocate() }

    private var storedPageSize: Int { pageSize + Self.overhead }

    /// Reads the length, which another process may have changed.
    package func refreshSize() throws {
        var record = [UInt8](repeating: 0, count: 8 + Self.overhead)
        var length: UInt64 = 0
        let isSound = try record.withUnsafeMutableBytes { record in
            try descriptor.read(into: record, at: FileHeader.size) == record.count
                && withUnsafeMutableBytes(of: &length) {
                    open(UnsafeRawBufferPointer(record), index: Self.lengthIndex, into: $0)
                }
        }
        guard isSound, let known = Int(exactly: length.bigEndian) else { throw SealedFile.damage(descriptor) }
        size = known
    }

    /// Fills `buffer` from `offset`, and returns how much there was.
    package func read(into buffer: UnsafeMutableRawBufferPointer, at offset: Int) throws -> Int {
        guard offset < size else { return 0 }
        let end = offset + min(buffer.count, size - offset)
        var position = offset
        while position < end {
            let pages = (position / pageSize)..<min((end - 1) / pageSize + 1, position / pageSize + Self.pagesPerCall)
            try withStorage(for: pages) { storage in
                guard try descriptor.read(into: storage, at: storedOffset(pages.lowerBound)) == storage.count else {
                    throw SealedFile.damage(descriptor)
                }
                for page in pages {
                    let wanted = (position - page * pageSize)..<min(pageSize, end - page * pageSize)
                    let target = UnsafeMutableRawBufferPointer(rebasing: buffer[(position - offset)...])
                    let sealed = UnsafeRawBufferPointer(slot(page - pages.lowerBound, in: storage))
                    guard open(sealed, index: UInt64(page), into: wanted.count == pageSize ? target : plain) else {
                        throw SealedFile.damage(descriptor)
                    }
                    if wanted.count < pageSize {
                        target.copyMemory(from: UnsafeRawBufferPointer(rebasing: plain[wanted]))
                    }
                    position += wanted.count
                }
            }
        }
        return end - offset
    }

    /// A gap between the end and `offset` reads as zeros.
    package func write(_ bytes: UnsafeRawBufferPointer, at offset: Int) throws {
        guard !bytes.isEmpty else { return }
        try rewrite(min(offset, size)..<(offset + bytes.count), placing: bytes, at: offset)
    }

    package func truncate(to length: Int) throws {
        guard length < size else {
            return try rewrite(size..<length, placing: UnsafeRawBufferPointer(start: nil, count: 0), at: length)
        }
        try setSize(length)
        try systemCall("shorten \(descriptor.name)") {
            ftruncate(descriptor.number, storedOffset((length + pageSize - 1) / pageSize))
        }
    }

    /// Seals every page that `range` touches anew. What it covers outside `bytes` is zeros.
    private func rewrite(_ range: Range<Int>, placing bytes: UnsafeRawBufferPointer, at offset: Int) throws {
        guard !range.isEmpty else { return }
        let all = (range.lowerBound / pageSize)..<((range.upperBound - 1) / pageSize + 1)
        // The two ends are read first, as reading needs the storage that the loop fills.
        var ends: [Int: [UInt8]] = [:]
        for page in Set([all.lowerBound, all.upperBound - 1]) {
            let kept = (page * pageSize)..<max(page * pageSize, min(size, (page + 1) * pageSize))
            guard !kept.isEmpty, kept.lowerBound < range.lowerBound || kept.upperBound > range.upperBound else {
                continue
            }
            var old = [UInt8](repeating: 0, count: kept.count)
            _ = try old.withUnsafeMutableBytes { try read(into: $0, at: kept.lowerBound) }
            ends[page] = old
        }
        for first in stride(from: all.lowerBound, to: all.upperBound, by: Self.pagesPerCall) {
            let pages = first..<min(all.upperBound, first + Self.pagesPerCall)
            let nonces = randomBytes(pages.count * Cipher.Nonce.size)
            try withStorage(for: pages) { storage in
                for (index, page) in pages.enumerated() {
                    let start = page * pageSize
                    let overlap = (offset..<(offset + bytes.count)).clamped(to: start..<(start + pageSize))
                    var source =
                        overlap.isEmpty
                        ? bytes.prefix(0) : bytes[(overlap.lowerBound - offset)..<(overlap.upperBound - offset)]
                    if overlap.count < pageSize {
                        plain.initializeMemory(as: UInt8.self, repeating: 0)
                        ends[page]?.withUnsafeBytes(plain.copyMemory)
                        UnsafeMutableRawBufferPointer(rebasing: plain[(overlap.lowerBound - start)...]).copyMemory(
                            from: UnsafeRawBufferPointer(rebasing: source))
                        source = UnsafeRawBufferPointer(plain)[...]
                    }
                    try seal(
                        UnsafeRawBufferPointer(rebasing: source), index: UInt64(page),
                        nonce: nonces.dropFirst(index * Cipher.Nonce.size), into: slot(index, in: storage))
                }
                try descriptor.write(UnsafeRawBufferPointer(storage), at: storedOffset(first))
            }
        }
        if range.upperBound > size { try setSize(range.upperBound) }
    }

    private func setSize(_ length: Int) throws {
        var record = [UInt8](repeating: 0, count: 8 + Self.overhead)
        try record.withUnsafeMutableBytes { record in
            try withUnsafeBytes(of: UInt64(length).bigEndian) {
                try seal($0, index: Self.lengthIndex, nonce: randomBytes(Cipher.Nonce.size)[...], into: record)
            }
            try descriptor.write(UnsafeRawBufferPointer(record), at: FileHeader.size)
        }
        size = length
    }

    private func seal(
        _ bytes: UnsafeRawBufferPointer, index: UInt64, nonce: ArraySlice<UInt8>,
        into target: UnsafeMutableRawBufferPointer
    ) throws {
        guard let start = target.baseAddress else { return }
        target.copyBytes(from: nonce.prefix(Cipher.Nonce.size))
        try withUnsafeBytes(of: index.bigEndian) {
            try cipher.seal(bytes, nonce: Cipher.Nonce(nonce), bound: $0, into: start + Cipher.Nonce.size)
        }
    }

    private func open(_ sealed: UnsafeRawBufferPointer, index: UInt64, into target: UnsafeMutableRawBufferPointer)
        -> Bool
    {
        guard let start = target.baseAddress else { return false }
        return withUnsafeBytes(of: index.bigEndian) {
            cipher.open(
                UnsafeRawBufferPointer(rebasing: sealed[Cipher.Nonce.size...]), nonce: Cipher.Nonce(sealed), bound: $0,
                into: start)
        }
    }

    private func storedOffset(_ page: Int) -> Int { Self.headerSize + page * storedPageSize }

    private func slot(_ index: Int, in storage: UnsafeMutableRawBufferPointer) -> UnsafeMutableRawBufferPointer {
        UnsafeMutableRawBufferPointer(rebasing: storage[(index * storedPageSize)..<((index + 1) * storedPageSize)])
    }

    private func withStorage(for pages: Range<Int>, _ body: (UnsafeMutableRawBufferPointer) throws -> Void) rethrows {
        let count = pages.count * storedPageSize
        var storage = stored.count < count ? [UInt8](repeating: 0, count: count) : stored
        stored = []
        defer { stored = storage }
        try storage.withUnsafeMutableBytes { try body(UnsafeMutableRawBufferPointer(rebasing: $0[..<count])) }
    }
}
