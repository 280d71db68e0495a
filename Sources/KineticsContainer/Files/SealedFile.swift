import CLinux
import FoundationEssentials
import Glibc
import KineticsCrypto
import KineticsModel
import KineticsSystem

/// An open file of ciphertext that never changes, with the key that reads it. An attachment is one of these.
///
/// After the header come chunks of 64 KiB and a tag. A chunk's nonce holds its number and whether it is the last,
/// so order and end are authenticated. An empty file has one empty chunk.
package struct SealedFile: Sendable {
    package static let chunkSize: Int = 64 << 10
    static let sealedChunkSize: Int = chunkSize + Cipher.tagSize
    /// What one step of a long read, write or copy handles.
    package static let blockSize: Int = 4 * chunkSize

    package let descriptor: Descriptor
    package let key: Secret
    /// The length of the plain contents.
    package let size: Int

    /// Checks that the descriptor is a regular file of the right length, so that reading it always ends.
    package init(descriptor: Descriptor, key: Secret, size: Int) throws {
        let status = try descriptor.status()
        guard status.isRegularFile, key.count == Secret.keySize, Self.plainSize(ofStored: status.size) == size else {
            throw Self.damage(descriptor)
        }
        self.descriptor = descriptor
        self.key = key
        self.size = size
    }

    /// Nil where no sealed file is that long.
    static func plainSize(ofStored stored: Int) -> Int? {
        let (whole, rest) = (stored - FileHeader.size).quotientAndRemainder(dividingBy: sealedChunkSize)
        if rest == 0, whole > 0 { return whole * chunkSize }
        return rest > Cipher.tagSize || (rest == Cipher.tagSize && whole == 0)
            ? whole * chunkSize + rest - Cipher.tagSize : nil
    }

    static func nonce(chunk: Int, isLast: Bool) -> Cipher.Nonce {
        Cipher.Nonce(counter: UInt64(chunk), prefix: isLast ? 1 : 0)
    }

    static func damage(_ descriptor: Descriptor) -> AppKineticsError {
        AppKineticsError(
            .damaged,
            "Cannot read \(descriptor.name): it has been changed or cut short since it was sealed. Get another copy.")
    }

    private var chunkCount: Int { max(1, (size + Self.chunkSize - 1) / Self.chunkSize) }

    /// Fills `buffer` from `offset`, and returns how much there was. Only authentic bytes count.
    package func read(into buffer: UnsafeMutableRawBufferPointer, at offset: Int) throws -> Int {
        let end = min(size, offset + buffer.count)
        // Only the last chunk's tag shows that the end is the true one, and not where the file was cut.
        guard offset < end || offset >= size else { return 0 }
        let cipher = try Cipher(key: key)
        let sealed = UnsafeMutableRawBufferPointer.allocate(byteCount: Self.sealedChunkSize, alignment: 64)
        defer { sealed.deallocate() }
        var position = min(offset, end)
        repeat {
            let chunk = min(position / Self.chunkSize, chunkCount - 1)
            let start = chunk * Self.chunkSize
            let length = min(Self.chunkSize, size - chunk * Self.chunkSize)
            let input = UnsafeMutableRawBufferPointer(rebasing: sealed[..<(length + Cipher.tagSize)])
            let wanted = (position - start)..<min(length, end - start)
            let target = UnsafeMutableRawBufferPointer(rebasing: buffer.dropFirst(max(0, position - offset)))
            let isDirect = wanted.count == length && length > 0
            guard try descriptor.read(into: input, at: FileHeader.size + chunk * Self.sealedChunkSize) == input.count,
                let output = (isDirect ? target : input).baseAddress,
                cipher.open(
                    UnsafeRawBufferPointer(input), nonce: Self.nonce(chunk: chunk, isLast: chunk == chunkCount - 1),
                    bound: UnsafeRawBufferPointer(start: nil, count: 0), into: output)
            else { throw Self.damage(descriptor) }
            if !isDirect { target.copyMemory(from: UnsafeRawBufferPointer(rebasing: input[wanted])) }
            position += wanted.count
        } while position < end
        return max(0, end - offset)
    }

    package func data(at offset: Int = 0, count: Int = .max) throws -> Data {
        let start = min(offset, size)
        return try Data(reading: min(count, size - start)) { try read(into: $0, at: start + $1) }
    }

    /// Passes the whole contents to `body`, a block at a time.
    package func forEachBlock(_ body: (UnsafeRawBufferPointer) throws -> Void) throws {
        try OpenFile.Content.sealed(self).forEachBlock { block, _ in try body(block) }
    }

    /// Copies the ciphertext, inside the kernel where it can, behind the header of `target`.
    func copyChunks(to target: Descriptor, startWriteback: Bool, checkCancellation: () throws -> Void) throws {
        let end = FileHeader.size + size + chunkCount * Cipher.tagSize
        let step = 8 << 20
        var position = FileHeader.size
        var bounce: [UInt8] = []
        while position < end {
            try checkCancellation()
            var from = position
            var to = position
            var count =
                bounce.isEmpty
                ? try ignoring(EXDEV, EOPNOTSUPP, EINVAL, ENOSYS) {
                    try systemCall("write \(target.name)") {
                        ak_copy_range(
                            descriptor.number, &from, target.number, &to, min(step - position % step, end - position))
                    }
                } : nil
            if count == nil {
                if bounce.isEmpty { bounce = [UInt8](repeating: 0, count: Self.blockSize) }
                count = try bounce.withUnsafeMutableBytes { buffer in
                    let count = try descriptor.read(
                        into: UnsafeMutableRawBufferPointer(rebasing: buffer.prefix(end - position)), at: position)
                    try target.write(UnsafeRawBufferPointer(rebasing: buffer[..<count]), at: position)
                    return count
                }
            }
            guard let count, count > 0 else { throw Self.damage(descriptor) }
            // The disk then works while the rest is copied, and the final sync has little left to do.
            if startWriteback, count > Self.blockSize { ak_start_writeback(target.number, position, count) }
            position += count
        }
    }
}
