import KineticsModel

/// `Noise_KK_25519_AESGCM_SHA256`: both sides know each other's static key beforehand.
///
///     -> e, es, ss
///     <- e, ee, se
///
/// The first message can be replayed, so a responder trusts nothing until a transport message opens.
package struct Handshake {
    /// One cipher for each direction.
    package struct Ciphers {
        package let sending: Cipher
        package let receiving: Cipher
    }

    static let refusal: AppKineticsError = AppKineticsError(
        .certificateNotFound, "The peer did not prove that it holds the expected key.")
    private static let protocolName: [UInt8] = Array("Noise_KK_25519_AESGCM_SHA256".utf8)

    /// The hash of everything so far.
    package private(set) var transcript: [UInt8]
    private var chainingKey: Secret
    private let isInitiator: Bool
    private let local: KeyPair
    private let ephemeral: KeyPair
    private let remote: [UInt8]
    private var remoteEphemeral: [UInt8] = []

    /// `ephemeral` is for test vectors only. Everyone else gets a fresh key.
    package init(initiating: Bool, prologue: [UInt8], local: KeyPair, remote: [UInt8], ephemeral: KeyPair? = nil) throws
    {
        isInitiator = initiating
        self.local = local
        self.remote = remote
        self.ephemeral = try ephemeral ?? KeyPair()
        transcript = Self.protocolName + [UInt8](repeating: 0, count: 32 - Self.protocolName.count)
        chainingKey = Secret(transcript)
        try mix(prologue)
        try mix(initiating ? local.publicKey : remote)
        try mix(initiating ? remote : local.publicKey)
    }

    /// The initiator writes and then reads; the responder reads and then writes.
    package mutating func write(_ payload: [UInt8] = []) throws -> [UInt8] {
        try mix(ephemeral.publicKey)
        let cipher =
            isInitiator
            ? try mix(ephemeral.agree(with: remote), local.agree(with: remote))
            : try mix(ephemeral.agree(with: remoteEphemeral), ephemeral.agree(with: remote))
        let sealed = try cipher.seal(payload, nonce: Cipher.Nonce(counter: 0), bound: transcript)
        try mix(sealed)
        return ephemeral.publicKey + sealed
    }

    @discardableResult
    package mutating func read(_ message: [UInt8]) throws -> [UInt8] {
        remoteEphemeral = Array(message.prefix(KeyPair.publicKeySize))
        let sealed = Array(message.dropFirst(KeyPair.publicKeySize))
        try mix(remoteEphemeral)
        let cipher =
            isInitiator
            ? try mix(ephemeral.agree(with: remoteEphemeral), local.agree(with: remoteEphemeral))
            : try mix(local.agree(with: remoteEphemeral), local.agree(with: remote))
        guard let payload = cipher.open(sealed, nonce: Cipher.Nonce(counter: 0), bound: transcript) else {
            throw Self.refusal
        }
        try mix(sealed)
        return payload
    }

    /// The transport ciphers, once both messages have passed.
    package func split() throws -> Ciphers {
        let (first, second) = try Secret([]).hkdf(salt: chainingKey, info: [], count: 64).halves
        return try Ciphers(
            sending: Cipher(key: isInitiator ? first : second), receiving: Cipher(key: isInitiator ? second : first))
    }

    private mutating func mix(_ bytes: [UInt8]) throws { transcript = try Digest.sha256(transcript + bytes) }

    /// Each message has two agreements, and only the key after the second seals anything.
    private mutating func mix(_ first: Secret, _ second: Secret) throws -> Cipher {
        let intermediate = try first.hkdf(salt: chainingKey, info: [], count: Secret.keySize)
        let (next, key) = try second.hkdf(salt: intermediate, info: [], count: 64).halves
        chainingKey = next
        return try Cipher(key: key)
    }
}
