import KineticsCrypto
import KineticsSystem

/// The ciphertext of a file that changes in place. Each page is sealed with a fresh nonce on every write, under the
/// file's own key and bound to its number. One thread uses it at a time.
final class SealedPages {
    /// A number that is sealed on its own, in the first sector of the file.
    enum Field: UInt64 {
        case length = 0xFFFF_FFFF_FFFF_FFFF
        case syncedLength = 0xFFFF_FFFF_FFFF_FFFE

        fileprivate var offset: Int { FileHeader.size + (self == .length ? 0 : SealedPages.fieldSize) }
    }

    private static let overhead: Int = Cipher.Nonce.size + Cipher.tagSize
    private static let fieldSize: Int = 8 + overhead
    /// Pages start here, so that those which fit one of the kernel's never straddle two, where a kill could tear them.
    private static let headerSize: Int = 4096
    private static let bytesPerCall: Int = 256 << 10

    private let descriptor: Descriptor
    private let cipher: Cipher
    /// The bytes of the file that the first page holds, and that each other page does.
    private let firstSpan: Int
    private let span: Int
    /// Sectors end with the count of their bytes that are in use, which shows how far an append got.
    private let countSize: Int
    private let storedSize: Int
    private var storage: [UInt8] = []

    init(_ descriptor: Descriptor, header: FileHeader) throws {
        self.descriptor = descriptor
        cipher = try Cipher(key: header.key)
        countSize = header.layout == .sectors ? 2 : 0
        switch header.layout {
        case .sealed, .paged: span = 4096 - Self.overhead
        case .database: span = 4096
        case .sectors: span = 512 - Self.overhead - countSize
        case .frames(let pageSize): span = WALFormat.frameHeaderSize + pageSize
        }
        if case .frames = header.layout {
            firstSpan = WALFormat.headerSize
        } else {
            firstSpan = span
        }
        storedSize = span + countSize + Self.overhead
    }

    // MARK: Places

    func page(at offset: Int) -> Int { offset < firstSpan ? 0 : 1 + (offset - firstSpan) / span }

    /// The bytes of the file that a page holds.
    func bytes(of page: Int) -> Range<Int> { start(of: page)..<start(of: page + 1) }

    func pages(holding bytes: Range<Int>) -> Range<Int> {
        bytes.isEmpty ? 0..<0 : page(at: bytes.lowerBound)..<(page(at: bytes.upperBound - 1) + 1)
    }

    /// What the whole pages on the disk could hold.
    func storedLength() throws -> Int {
        start(of: max(0, try descriptor.status().size - Self.headerSize) / storedSize)
    }

    /// Frees the pages that a file of this length does not need.
    func cut(to length: Int) throws { try descriptor.truncate(to: storedOffset(pages(holding: 0..<length).count)) }

    // MARK: Pages

    /// Passes each page's plain bytes to `body`, until that returns false or a page is missing or does not open.
    func read(_ pages: Range<Int>, while body: (_ page: Int, _ plain: UnsafeRawBufferPointer) -> Bool) throws {
        try inBatches(pages) { batch, storage in
            let present = try descriptor.read(into: storage, at: storedOffset(batch.lowerBound)) / storedSize
            for (index, page) in batch.enumerated() {
                guard index < present, let plain = open(slot(index, in: storage), number: UInt64(page)) else {
                    return false
                }
                let used = countSize == 0 ? span : Int(plain[span]) << 8 | Int(plain[span + 1])
                guard body(page, UnsafeRawBufferPointer(rebasing: plain.prefix(min(used, span)))) else { return false }
            }
            return true
        }
    }

    /// `fill` gets each page as zeros. `length` is that of the file once they are written.
    func write(_ pages: Range<Int>, length: Int, _ fill: (_ page: Int, _ plain: UnsafeMutableRawBufferPointer) -> Void)
        throws
    {
        try inBatches(pages) { batch, storage in
            storage.initializeMemory(as: UInt8.self, repeating: 0)
            try randomBytes(batch.count * Cipher.Nonce.size).withUnsafeBytes { nonces in
                for (index, page) in batch.enumerated() {
                    let slot = slot(index, in: storage)
                    let plain = Self.body(of: slot)
                    fill(page, plain)
                    if countSize > 0 {
                        let used = min(span, length - start(of: page))
                        plain[span] = UInt8(used >> 8)
                        plain[span + 1] = UInt8(used & 0xFF)
                    }
                    let nonce = nonces[(index * Cipher.Nonce.size)...].prefix(Cipher.Nonce.size)
                    try seal(slot, number: UInt64(page), nonce: UnsafeRawBufferPointer(rebasing: nonce))
                }
            }
            try descriptor.write(UnsafeRawBufferPointer(storage), at: storedOffset(batch.lowerBound))
            return true
        }
    }

    // MARK: Fields

    /// Nil where it was never written, or does not open.
    func read(_ field: Field) throws -> Int? {
        try withUnsafeTemporaryAllocation(byteCount: Self.fieldSize, alignment: 8) { slot in
            guard try descriptor.read(into: slot, at: field.offset) == slot.count,
                let plain = open(slot, number: field.rawValue)
            else { return nil }
            return Int(exactly: plain.loadUnaligned(as: UInt64.self).bigEndian)
        }
    }

    func write(_ value: Int, to field: Field) throws {
        try withUnsafeTemporaryAllocation(byteCount: Self.fieldSize, alignment: 8) { slot in
            Self.body(of: slot).storeBytes(of: UInt64(value).bigEndian, as: UInt64.self)
            try randomBytes(Cipher.Nonce.size).withUnsafeBytes { try seal(slot, number: field.rawValue, nonce: $0) }
            try descriptor.write(UnsafeRawBufferPointer(slot), at: field.offset)
        }
    }

    // MARK: Sealing in place

    /// The part of a slot between its nonce and its tag.
    private static func body(of slot: UnsafeMutableRawBufferPointer) -> UnsafeMutableRawBufferPointer {
        UnsafeMutableRawBufferPointer(rebasing: slot[Cipher.Nonce.size..<(slot.count - Cipher.tagSize)])
    }

    private func seal(_ slot: UnsafeMutableRawBufferPointer, number: UInt64, nonce: UnsafeRawBufferPointer) throws {
        let body = Self.body(of: slot)
        guard let output = body.baseAddress else { preconditionFailure("A slot is never empty.") }
        slot.copyMemory(from: nonce)
        try withUnsafeBytes(of: number.bigEndian) {
            try cipher.seal(UnsafeRawBufferPointer(body), nonce: Cipher.Nonce(nonce), bound: $0, into: output)
        }
    }

    private func open(_ slot: UnsafeMutableRawBufferPointer, number: UInt64) -> UnsafeRawBufferPointer? {
        let body = Self.body(of: slot)
        guard let output = body.baseAddress else { preconditionFailure("A slot is never empty.") }
        let sealed = UnsafeRawBufferPointer(rebasing: slot[Cipher.Nonce.size...])
        let isAuthentic = withUnsafeBytes(of: number.bigEndian) {
            cipher.open(sealed, nonce: Cipher.Nonce(UnsafeRawBufferPointer(slot)), bound: $0, into: output)
        }
        return isAuthentic ? UnsafeRawBufferPointer(body) : nil
    }

    private func start(of page: Int) -> Int { page == 0 ? 0 : firstSpan + (page - 1) * span }

    private func storedOffset(_ page: Int) -> Int { Self.headerSize + page * storedSize }

    private func slot(_ index: Int, in storage: UnsafeMutableRawBufferPointer) -> UnsafeMutableRawBufferPointer {
        UnsafeMutableRawBufferPointer(rebasing: storage[(index * storedSize)..<((index + 1) * storedSize)])
    }

    /// Lends room for as many pages as one system call handles. It stops when `body` returns false.
    private func inBatches(_ pages: Range<Int>, _ body: (Range<Int>, UnsafeMutableRawBufferPointer) throws -> Bool)
        rethrows
    {
        let pagesPerCall = Self.bytesPerCall / storedSize
        let room = min(pages.count, pagesPerCall) * storedSize
        if storage.count < room { storage = [UInt8](repeating: 0, count: room) }
        for first in stride(from: pages.lowerBound, to: pages.upperBound, by: pagesPerCall) {
            let batch = first..<min(pages.upperBound, first + pagesPerCall)
            let goesOn = try storage.withUnsafeMutableBytes {
                try body(batch, UnsafeMutableRawBufferPointer(rebasing: $0[..<(batch.count * storedSize)]))
            }
            guard goesOn else { return }
        }
    }
}
