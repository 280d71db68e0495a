import COpenSSL
import KineticsModel
import KineticsSystem

/// AES-256-GCM under one key. The key schedule is reused, so one cipher serves one thread at a time.
package final class Cipher {
    package static let tagSize: Int = 16

    /// A nonce of 96 bits.
    package struct Nonce: Sendable {
        package static let size: Int = 12

        fileprivate var words: (UInt32, UInt32, UInt32) = (0, 0, 0)

        /// Four bytes of `prefix`, then eight of `counter`, both big-endian. Noise uses a zero prefix.
        package init(counter: UInt64, prefix: UInt32 = 0) {
            words = (prefix.bigEndian, UInt32(counter >> 32).bigEndian, UInt32(truncatingIfNeeded: counter).bigEndian)
        }

        /// The first twelve of `bytes`.
        package init(_ bytes: some Collection<UInt8>) {
            withUnsafeMutableBytes(of: &words) { $0.copyBytes(from: bytes.prefix(Self.size)) }
        }
    }

    nonisolated(unsafe) private static let algorithm: OpaquePointer? = EVP_CIPHER_fetch(nil, "AES-256-GCM", nil)

    private let context: OpaquePointer

    package init(key: Secret) throws {
        guard key.count == Secret.keySize else { throw AppKineticsError(.damaged, "A key has the wrong length.") }
        context = try require(EVP_CIPHER_CTX_new(), "set up AES-GCM")
        try key.withPointer {
            try require(EVP_CipherInit_ex(context, Self.algorithm, nil, $0, nil, 1), "set up AES-GCM")
        }
    }

    deinit { EVP_CIPHER_CTX_free(context) }

    /// Writes the ciphertext and then the tag to `output`, which may be where `plain` is.
    package func seal(
        _ plain: UnsafeRawBufferPointer, nonce: Nonce, bound: UnsafeRawBufferPointer,
        into output: UnsafeMutableRawPointer
    ) throws {
        try beginSealing(nonce: nonce, bound: bound)
        try continueSealing(plain, into: output)
        try endSealing(tagInto: output + plain.count)
    }

    /// These three seal a message that lies in several pieces.
    package func beginSealing(nonce: Nonce, bound: UnsafeRawBufferPointer) throws {
        guard begin(nonce: nonce, bound: bound, sealing: true) else { throw libraryFailure("encrypt") }
    }

    package func continueSealing(_ piece: UnsafeRawBufferPointer, into output: UnsafeMutableRawPointer) throws {
        guard feed(piece, into: output) else { throw libraryFailure("encrypt") }
    }

    package func endSealing(tagInto output: UnsafeMutableRawPointer) throws {
        var length: Int32 = 0
        try require(EVP_EncryptFinal_ex(context, output.assumingMemoryBound(to: UInt8.self), &length), "encrypt")
        try require(ak_gcm_get_tag(context, output), "encrypt")
    }

    /// Writes `sealed.count - tagSize` bytes to `output`. If it returns false, those bytes are not authentic and must
    /// not be used.
    package func open(
        _ sealed: UnsafeRawBufferPointer, nonce: Nonce, bound: UnsafeRawBufferPointer,
        into output: UnsafeMutableRawPointer
    ) -> Bool {
        let count = sealed.count - Self.tagSize
        guard count >= 0, let start = sealed.baseAddress else { return false }
        var length: Int32 = 0
        let tag = UnsafeMutableRawPointer(mutating: start + count)
        return begin(nonce: nonce, bound: bound, sealing: false)
            && feed(UnsafeRawBufferPointer(start: start, count: count), into: output)
            && ak_gcm_set_tag(context, tag) == 1
            && EVP_DecryptFinal_ex(context, output.assumingMemoryBound(to: UInt8.self), &length) == 1
    }

    package func seal(_ plain: [UInt8], nonce: Nonce, bound: [UInt8]) throws -> [UInt8] {
        var sealed = plain + [UInt8](repeating: 0, count: Self.tagSize)
        try sealed.withUnsafeMutableBytes { buffer in
            guard let start = buffer.baseAddress else { return }
            try bound.withUnsafeBytes {
                try seal(UnsafeRawBufferPointer(start: start, count: plain.count), nonce: nonce, bound: $0, into: start)
            }
        }
        return sealed
    }

    /// Nil where `sealed` or `bound` has been changed.
    package func open(_ sealed: some Collection<UInt8>, nonce: Nonce, bound: [UInt8]) -> [UInt8]? {
        var plain = Array(sealed)
        let isAuthentic = plain.withUnsafeMutableBytes { buffer in
            guard let start = buffer.baseAddress else { return false }
            return bound.withUnsafeBytes { open(UnsafeRawBufferPointer(buffer), nonce: nonce, bound: $0, into: start) }
        }
        guard isAuthentic else { return nil }
        plain.removeLast(Self.tagSize)
        return plain
    }

    private func begin(nonce: Nonce, bound: UnsafeRawBufferPointer, sealing: Bool) -> Bool {
        let isReady = withUnsafeBytes(of: nonce.words) {
            EVP_CipherInit_ex(
                context, nil, nil, nil, $0.baseAddress?.assumingMemoryBound(to: UInt8.self), sealing ? 1 : 0) == 1
        }
        return isReady && feed(bound, into: nil)
    }

    /// Without an output, the bytes are only authenticated.
    private func feed(_ bytes: UnsafeRawBufferPointer, into output: UnsafeMutableRawPointer?) -> Bool {
        var length: Int32 = 0
        return bytes.isEmpty
            || EVP_CipherUpdate(
                context, output?.assumingMemoryBound(to: UInt8.self), &length,
                bytes.baseAddress?.assumingMemoryBound(to: UInt8.self), Int32(bytes.count)) == 1
    }
}

extension Secret {
    /// The size of a wrapped 256-bit key.
    package static let wrappedSize: Int = Cipher.Nonce.size + keySize + Cipher.tagSize

    /// Seals `secret` under this key: a random nonce, the ciphertext, the tag. It unwraps only with the same `bound`.
    package func wrap(_ secret: Secret, bound: [UInt8]) throws -> [UInt8] {
        let nonce = randomBytes(Cipher.Nonce.size)
        var plain = secret.bytes
        defer { OPENSSL_cleanse(&plain, plain.count) }
        return try nonce + Cipher(key: self).seal(plain, nonce: Cipher.Nonce(nonce), bound: bound)
    }

    /// Nil where this is the wrong key, or something has been changed.
    package func unwrap(_ wrapped: some Collection<UInt8>, bound: [UInt8]) throws -> Secret? {
        let sealed = wrapped.dropFirst(Cipher.Nonce.size)
        guard var plain = try Cipher(key: self).open(sealed, nonce: Cipher.Nonce(wrapped), bound: bound) else {
            return nil
        }
        return Secret(moving: &plain)
    }
}
