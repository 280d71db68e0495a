import KineticsCrypto
import KineticsModel
import XCTest

/// The two sides of a handshake that has not begun.
struct HandshakePair {
    var initiator: Handshake
    var responder: Handshake

    init(responderPrologue: [UInt8] = [1], initiatorKey: KeyPair? = nil, responderKey: KeyPair? = nil) throws {
        let first = try KeyPair()
        let second = try KeyPair()
        initiator = try Handshake(
            initiating: true, prologue: [1], local: initiatorKey ?? first, remote: second.publicKey)
        responder = try Handshake(
            initiating: false, prologue: responderPrologue, local: responderKey ?? second, remote: first.publicKey)
    }

    mutating func finish() throws -> (initiator: Handshake.Ciphers, responder: Handshake.Ciphers) {
        try responder.read(initiator.write())
        try initiator.read(responder.write())
        return (try initiator.split(), try responder.split())
    }
}

final class HandshakeTests: XCTestCase {
    func testPublishedVectorsMatchInEveryMessageAndTheHash() throws {
        let text = try Data(contentsOf: URL(fileURLWithPath: sharedPath("vectors/noise-kk.json")))
        let vectors = try XCTUnwrap(JSONDecoder().decode(Value.self, from: text)["vectors"]?.array)
            .filter { $0["protocol_name"]?.string == "Noise_KK_25519_AESGCM_SHA256" }
        XCTAssertFalse(vectors.isEmpty)
        for vector in vectors {
            var sides = try ["init", "resp"].map { side in
                try Handshake(
                    initiating: side == "init", prologue: field(side + "_prologue", of: vector),
                    local: KeyPair(privateKey: Secret(field(side + "_static", of: vector))),
                    remote: field(side + "_remote_static", of: vector),
                    ephemeral: KeyPair(privateKey: Secret(field(side + "_ephemeral", of: vector))))
            }
            let messages = try XCTUnwrap(vector["messages"]?.array)
            XCTAssertGreaterThanOrEqual(messages.count, 4)
            for (index, message) in messages.enumerated() {
                let payload = try field("payload", of: message)
                let sealed = try field("ciphertext", of: message)
                let sender = index % 2
                let receiver = 1 - index % 2
                if index < 2 {
                    XCTAssertEqual(try sides[sender].write(payload), sealed)
                    XCTAssertEqual(try sides[receiver].read(sealed), payload)
                } else {
                    let nonce = Cipher.Nonce(counter: UInt64(index / 2 - 1))
                    XCTAssertEqual(try sides[sender].split().sending.seal(payload, nonce: nonce, bound: []), sealed)
                    XCTAssertEqual(try sides[receiver].split().receiving.open(sealed, nonce: nonce, bound: []), payload)
                }
            }
            for side in sides { XCTAssertEqual(side.transcript, try field("handshake_hash", of: vector)) }
        }
    }

    func testEachDirectionGetsItsOwnSharedKey() throws {
        var pair = try HandshakePair()
        let (first, second) = try pair.finish()
        XCTAssertEqual(pair.initiator.transcript, pair.responder.transcript)
        let nonce = Cipher.Nonce(counter: 0)
        for (sender, receiver) in [(first, second), (second, first)] {
            let sealed = try sender.sending.seal([7, 8], nonce: nonce, bound: [])
            XCTAssertEqual(receiver.receiving.open(sealed, nonce: nonce, bound: []), [7, 8])
            XCTAssertNil(sender.receiving.open(sealed, nonce: nonce, bound: []))
        }
    }

    func testWrongStaticKeyIsRefusedOnEitherSide() throws {
        for var pair in [try HandshakePair(initiatorKey: KeyPair()), try HandshakePair(responderKey: KeyPair())] {
            assertThrows(.certificateNotFound) { try pair.finish() }
        }
    }

    func testWrongPrologueIsRefused() throws {
        var pair = try HandshakePair(responderPrologue: [2])
        assertThrows(.certificateNotFound) { try pair.finish() }
    }

    func testChangedOrShortenedMessageIsRefused() throws {
        var pair = try HandshakePair()
        let first = try pair.initiator.write([9])
        let fresh = pair.responder
        try pair.responder.read(first)
        let second = try pair.responder.write([9])
        for (reader, message) in [(fresh, first), (pair.initiator, second)] {
            for index in message.indices {
                for changed in [message.flippingBit(at: index), Array(message[..<index])] {
                    var copy = reader
                    assertThrows(.certificateNotFound, "byte \(index)") { try copy.read(changed) }
                }
            }
        }
    }

    func testLowOrderPointIsRefused() throws {
        let zeros = [UInt8](repeating: 0, count: 31)
        let orderEight = try unhex("e0eb7a7c3b41b8ae1656e3faf19fc46ada098deb9c32b1fd866205165f49b800")
        for point in [[0] + zeros, [1] + zeros, orderEight] {
            // Writing checks no tag, so only the key agreement can refuse.
            var handshake = try Handshake(initiating: true, prologue: [], local: KeyPair(), remote: point)
            assertThrows(.certificateNotFound) { try handshake.write() }
        }
    }

    private func field(_ name: String, of value: Value) throws -> [UInt8] { try unhex(XCTUnwrap(value[name]?.string)) }
}
