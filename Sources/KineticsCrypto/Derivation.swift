import COpenSSL
import KineticsModel

package enum Digest {
    nonisolated(unsafe) static let algorithm: OpaquePointer? = EVP_MD_fetch(nil, "SHA256", nil)
    nonisolated(unsafe) fileprivate static let hkdf: OpaquePointer? = EVP_KDF_fetch(nil, "HKDF", nil)

    package static func sha256(_ bytes: [UInt8]) throws -> [UInt8] {
        var digest = [UInt8](repeating: 0, count: 32)
        try require(EVP_Digest(bytes, bytes.count, &digest, nil, algorithm, nil), "hash")
        return digest
    }

    package static func hmac(_ bytes: [UInt8], key: Secret) throws -> [UInt8] {
        var digest = [UInt8](repeating: 0, count: 32)
        _ = try key.withPointer {
            try require(HMAC(algorithm, $0, Int32(key.count), bytes, bytes.count, &digest, nil), "compute an HMAC")
        }
        return digest
    }

    /// Compares in a time that does not depend on where the two differ.
    package static func areEqual(_ first: [UInt8], _ second: [UInt8]) -> Bool {
        first.count == second.count && CRYPTO_memcmp(first, second, first.count) == 0
    }
}

extension Secret {
    /// A key for one purpose: HKDF-SHA256 with no salt and `label` as the info.
    package func derive(_ label: String, count: Int = Secret.keySize) throws -> Secret {
        try hkdf(salt: nil, info: Array(label.utf8), count: count)
    }

    func hkdf(salt: Secret?, info: [UInt8], count length: Int) throws -> Secret {
        let context = try require(EVP_KDF_CTX_new(Digest.hkdf), "set up HKDF")
        defer { EVP_KDF_CTX_free(context) }
        // RFC 5869 takes no salt to mean as many zeros as a hash has.
        let salt = salt ?? Secret([UInt8](repeating: 0, count: 32))
        return try Secret(count: length) { output in
            try withPointer { key in
                try salt.withPointer {
                    try require(
                        ak_hkdf_sha256(context, key, count, $0, salt.count, info, info.count, output, length),
                        "derive a key")
                }
            }
        }
    }

    /// The two halves of 64 derived bytes.
    var halves: (Secret, Secret) {
        withPointer { start in
            let all = UnsafeBufferPointer(start: start, count: count)
            return (Secret(all[..<(count / 2)]), Secret(all[(count / 2)...]))
        }
    }
}

/// The cost of turning a password into a key.
package struct Scrypt: Codable, Hashable, Sendable {
    /// It takes 128 MiB and about a third of a second.
    package static let standard: Scrypt = Scrypt(n: 1 << 17, r: 8, p: 1)
    /// A damaged file must not be able to ask for all memory or for hours. This is eight times the standard's `n * r * p`.
    private static let maximumWork: Int = 1 << 23
    /// `maximumWork` can take 1 GiB, which is more than OpenSSL allows unless it is given a higher limit.
    private static let maximumMemory: UInt64 = 2 << 30

    package let n: Int
    package let r: Int
    package let p: Int

    /// RFC 7914 wants `n` to be a power of two below 2^(16r).
    package var isInRange: Bool {
        (1...32).contains(r) && (1...16).contains(p) && (2...Self.maximumWork / (r * p)).contains(n)
            && n.nonzeroBitCount == 1 && n.trailingZeroBitCount < 16 * r
    }

    package func key(from password: Secret, salt: [UInt8]) throws -> Secret {
        guard isInRange else {
            throw AppKineticsError(.damaged, "The stored scrypt parameters are out of range.")
        }
        return try Secret(count: Secret.keySize) { output in
            try password.withPointer { bytes in
                let text = UnsafeRawPointer(bytes)?.assumingMemoryBound(to: CChar.self)
                try require(
                    EVP_PBE_scrypt(
                        text, password.count, salt, salt.count, UInt64(n), UInt64(r), UInt64(p), Self.maximumMemory,
                        output, Secret.keySize),
                    "run scrypt")
            }
        }
    }
}

/// Computes the SHA-256 of data that is too large to hold in memory.
package final class RunningDigest {
    private let context: OpaquePointer

    package init() throws {
        context = try require(EVP_MD_CTX_new(), "hash")
        try require(EVP_DigestInit_ex(context, Digest.algorithm, nil), "hash")
    }

    deinit { EVP_MD_CTX_free(context) }

    package func add(_ bytes: UnsafeRawBufferPointer) throws {
        try require(EVP_DigestUpdate(context, bytes.baseAddress, bytes.count), "hash")
    }

    package func finish() throws -> [UInt8] {
        var digest = [UInt8](repeating: 0, count: 32)
        try require(EVP_DigestFinal_ex(context, &digest, nil), "hash")
        return digest
    }
}
