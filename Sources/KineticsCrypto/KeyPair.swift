import COpenSSL
import KineticsModel

/// An X25519 key pair.
///
/// It is `@unchecked Sendable` because it holds an `EVP_PKEY`. That is never changed after it is made, and OpenSSL lets
/// any number of threads read one.
package final class KeyPair: @unchecked Sendable {
    package static let publicKeySize: Int = 32

    package let privateKey: Secret
    package let publicKey: [UInt8]
    private let key: OpaquePointer

    package init(privateKey: Secret = .random()) throws {
        let key = try privateKey.withPointer {
            try require(EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, nil, $0, privateKey.count), "load a key")
        }
        var bytes = [UInt8](repeating: 0, count: Self.publicKeySize)
        var length = Self.publicKeySize
        let result = EVP_PKEY_get_raw_public_key(key, &bytes, &length)
        self.key = key
        self.privateKey = privateKey
        publicKey = bytes
        try require(result, "load a key")
    }

    deinit { EVP_PKEY_free(key) }

    /// The Diffie-Hellman secret. OpenSSL refuses the points that would make it zero.
    func agree(with peerKey: [UInt8]) throws -> Secret {
        guard let peer = EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, nil, peerKey, peerKey.count) else {
            throw Handshake.refusal
        }
        defer { EVP_PKEY_free(peer) }
        let context = try require(EVP_PKEY_CTX_new(key, nil), "set up X25519")
        defer { EVP_PKEY_CTX_free(context) }
        try require(EVP_PKEY_derive_init(context), "set up X25519")
        return try Secret(count: Secret.keySize) { output in
            var length = Secret.keySize
            guard EVP_PKEY_derive_set_peer(context, peer) == 1, EVP_PKEY_derive(context, output, &length) == 1 else {
                throw Handshake.refusal
            }
        }
    }
}
