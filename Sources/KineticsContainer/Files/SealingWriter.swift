import KineticsCrypto
import KineticsSystem

/// Seals a new file under a new key, in bounded memory. One thread uses it at a time.
package final class SealingWriter {
    private let descriptor: Descriptor
    private let key: Secret
    private let cipher: Cipher
    private let chunk: UnsafeMutableRawPointer = .allocate(byteCount: SealedFile.sealedChunkSize, alignment: 64)
    private var filled: Int = 0
    private var chunksWritten: Int = 0

    init(_ descriptor: Descriptor, key: Secret) throws {
        self.descriptor = descriptor
        self.key = key
        cipher = try Cipher(key: key)
    }

    deinit { chunk.deallocate() }

    package func write(_ bytes: UnsafeRawBufferPointer) throws {
        var rest = bytes
        while let start = rest.baseAddress, !rest.isEmpty {
            // A full chunk waits until more comes, since only then is it known not to be the last.
            if filled == SealedFile.chunkSize { try writeChunk(isLast: false) }
            let count = min(rest.count, SealedFile.chunkSize - filled)
            (chunk + filled).copyMemory(from: start, byteCount: count)
            filled += count
            rest = UnsafeRawBufferPointer(rebasing: rest[count...])
        }
    }

    /// Writes all that `source` has left. `progress` gets the count so far.
    package func write(contentsOf source: Descriptor, checkCancellation: () throws -> Void, progress: (Int) -> Void)
        throws
    {
        let block = UnsafeMutableRawBufferPointer.allocate(byteCount: SealedFile.blockSize, alignment: 64)
        defer { block.deallocate() }
        var total = 0
        while true {
            let count = try source.readSome(into: block, checkCancellation: checkCancellation)
            if count == 0 { break }
            try write(UnsafeRawBufferPointer(rebasing: block[..<count]))
            total += count
            progress(total)
        }
    }

    func finish() throws -> SealedFile {
        let size = chunksWritten * SealedFile.chunkSize + filled
        try writeChunk(isLast: true)
        return try SealedFile(descriptor: descriptor, key: key, size: size)
    }

    private func writeChunk(isLast: Bool) throws {
        // The chunk is counted before it is written, so that after a failed write no other contents are sealed under
        // its nonce.
        let index = chunksWritten
        let count = filled
        chunksWritten = index + 1
        filled = 0
        try cipher.seal(
            UnsafeRawBufferPointer(start: chunk, count: count), nonce: SealedFile.nonce(chunk: index, isLast: isLast),
            bound: UnsafeRawBufferPointer(start: nil, count: 0), into: chunk)
        try descriptor.write(
            UnsafeRawBufferPointer(start: chunk, count: count + Cipher.tagSize),
            at: FileHeader.size + index * SealedFile.sealedChunkSize)
    }
}
