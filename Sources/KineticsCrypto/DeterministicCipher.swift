import COpenSSL

/// AES-256-SIV (RFC 5297). Equal inputs seal alike, which lets a sealed name be looked up.
package struct DeterministicCipher: Sendable {
    package static let keySize: Int = 64
    private static let tagSize: Int = 16
    nonisolated(unsafe) private static let algorithm: OpaquePointer? = EVP_CIPHER_fetch(nil, "AES-256-SIV", nil)

    private let key: Secret

    package init(key: Secret) { self.key = key }

    /// The tag, then the ciphertext. Neither input may be empty, as OpenSSL 3.0 skips empty ones.
    package func seal(_ plain: [UInt8], bound: [UInt8]) throws -> [UInt8] {
        var tag = [UInt8](repeating: 0, count: Self.tagSize)
        let sealed = try require(transform(plain, bound: bound, tag: &tag, sealing: true), "encrypt a name")
        return tag + sealed
    }

    /// Nil where `sealed` or `bound` has been changed.
    package func open(_ sealed: [UInt8], bound: [UInt8]) -> [UInt8]? {
        guard sealed.count > Self.tagSize else { return nil }
        var tag = Array(sealed[..<Self.tagSize])
        return transform(Array(sealed[Self.tagSize...]), bound: bound, tag: &tag, sealing: false)
    }

    private func transform(_ input: [UInt8], bound: [UInt8], tag: inout [UInt8], sealing: Bool) -> [UInt8]? {
        guard let context = EVP_CIPHER_CTX_new() else { return nil }
        defer { EVP_CIPHER_CTX_free(context) }
        var output: [UInt8] = input
        var length: Int32 = 0
        let succeeded =
            key.withPointer { EVP_CipherInit_ex(context, Self.algorithm, nil, $0, nil, sealing ? 1 : 0) } == 1
            && (sealing || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, Int32(Self.tagSize), &tag) == 1)
            && EVP_CipherUpdate(context, nil, &length, bound, Int32(bound.count)) == 1
            && EVP_CipherUpdate(context, &output, &length, input, Int32(input.count)) == 1
            && EVP_CipherFinal_ex(context, &output, &length) == 1
            && (!sealing || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, Int32(Self.tagSize), &tag) == 1)
        return succeeded ? output : nil
    }
}
