import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSystem
import TestSupport

/// The contents of docs/reference/protocol-vectors.json, which docs/reference/protocol.md explains.
struct ProtocolVectors: Decodable {
    /// Bytes in hexadecimal, or a long run of one byte after a short start.
    struct Bytes: Decodable {
        private struct Run: Decodable {
            let start: String?
            let `repeat`: String
            let count: Int
        }

        let bytes: [UInt8]

        init(from decoder: any Decoder) throws {
            if let text = try? String(from: decoder) {
                bytes = try unhex(text)
            } else {
                let run = try Run(from: decoder)
                bytes = try unhex(run.start ?? "") + repeatElement(unhex(run.repeat), count: run.count).joined()
            }
        }

        var keyPair: KeyPair { get throws { try KeyPair(privateKey: Secret(bytes)) } }
    }

    struct Keys: Decodable {
        struct Pair: Decodable {
            let privateKey: Bytes
            let publicKey: Bytes
        }

        struct App: Decodable {
            let bundleID: String
            let containerKey: Bytes
            let privateKey: Bytes
            let publicKey: Bytes
        }

        let broker: Pair
        let consumer: App
        let provider: App
    }

    struct Encoding: Decodable {
        let value: Value
        let bytes: Bytes
        let readOnly: Bool?
    }

    struct Message: Decodable {
        let name: String?
        let value: Value
        let frame: Bytes
    }

    struct Connection: Decodable {
        let hello: Message
        let answer: Message
        let prologue: Bytes
        let initiatorEphemeralKey: Bytes
        let responderEphemeralKey: Bytes
        let firstFrame: Bytes
        let secondFrame: Bytes
        let confirmationFrame: Bytes
    }

    struct ChannelFrame: Decodable {
        let from: String
        let kind: String
        let flags: UInt8
        let descriptors: Int
        let timeout: UInt32
        let sequence: UInt64
        let acknowledged: UInt64
        let credit: UInt64
        let messageID: UInt64
        let route: [String]?
        let plaintext: Bytes
        /// Hexadecimal, or a length and a hash.
        let frame: Value
    }

    struct Channel: Decodable {
        let id: Bytes
        let prologue: Bytes
        let initiatorEphemeralKey: Bytes
        let responderEphemeralKey: Bytes
        let firstFrame: Bytes
        let secondFrame: Bytes
        let consumerSendingKey: Bytes
        let providerSendingKey: Bytes
        let frames: [ChannelFrame]
    }

    struct Attachment: Decodable {
        let key: Bytes
        let plaintext: Bytes
        /// Hexadecimal, or a length and a hash.
        let chunks: Value
    }

    struct Refusal: Decodable {
        let why: String
        let error: String
        let bytes: Bytes
        /// Only an attachment has a key and a size.
        let key: Bytes?
        let size: Int?
    }

    struct Refusals: Decodable {
        let cbor: [Refusal]
        let frames: [Refusal]
        let channelFrames: [Refusal]
        let attachments: [Refusal]
    }

    let keys: Keys
    let cbor: [Encoding]
    let connection: Connection
    let control: [Message]
    let channel: Channel
    let attachments: [Attachment]
    let refused: Refusals

    static func load() throws -> ProtocolVectors {
        let text = try Files.read("\(Checkout.root)/docs/reference/protocol-vectors.json", limit: 1 << 20)
        return try JSONReader.read(text, source: "The test vectors").decode()
    }
}
