import KineticsCrypto
import KineticsProtocol

/// A client's handshake with the broker under fixed keys, which can be taken up again before each message.
struct NoiseExchange {
    let initiatorCiphers: Handshake.Ciphers
    let responderCiphers: Handshake.Ciphers
    /// Each takes an input as edits to one message, or as the whole of it.
    let probes: [Probe]

    init() throws {
        let keys = try (UInt8(1)...4).map { try KeyPair(privateKey: Secret(repeatElement($0, count: Secret.keySize))) }
        func side(initiating: Bool, hello: [UInt8]) throws -> Handshake {
            let own = initiating ? 0 : 1
            let other = 1 - own
            return try Handshake(
                initiating: initiating, prologue: Hello.prologue(for: hello), local: keys[own],
                remote: keys[other].publicKey, ephemeral: keys[own + 2])
        }
        let hello = try [UInt8](cbor: Hello(role: .channel, bundleID: "com.example.notes"))
        var initiator = try side(initiating: true, hello: hello)
        var responder = try side(initiating: false, hello: hello)
        let first = try initiator.write()
        let awaitingFirst = responder
        let awaitingSecond = initiator
        try responder.read(first)
        let second = try responder.write()
        try initiator.read(second)
        initiatorCiphers = try initiator.split()
        responderCiphers = try responder.split()
        let opener = responderCiphers.receiving
        let nonce = Cipher.Nonce(counter: 0)
        let confirmation = try initiatorCiphers.sending.seal([], nonce: nonce, bound: [])

        let groups: [[Probe]] = [
            Self.guarding("prologue", hello) { try Self.accepts(first, side(initiating: false, hello: $0)) },
            Self.guarding("first message", first) { try Self.accepts($0, awaitingFirst) },
            Self.guarding("second message", second) { try Self.accepts($0, awaitingSecond) },
            Self.guarding("confirmation", confirmation) { opener.open($0, nonce: nonce, bound: []) != nil },
        ]
        probes = Array(groups.joined())
    }

    private static func accepts(_ message: [UInt8], _ state: Handshake) throws -> Bool {
        var state = state
        return try unlessRefused { try state.read(message) } != nil
    }

    private static func guarding(_ name: String, _ sound: [UInt8], accepts: @escaping ([UInt8]) throws -> Bool)
        -> [Probe]
    {
        func judge(_ message: [UInt8]) throws -> Bool {
            let isAccepted = try accepts(message)
            try demand(isAccepted == (message == sound), "the \(name) is accepted if unchanged, and never otherwise")
            return isAccepted
        }
        return [
            Probe(name: name, seeds: [sound], run: judge),
            Probe(name: "edited " + name, seeds: Edit.harmless) { try judge(Edit.apply($0, to: sound)) },
        ]
    }
}
