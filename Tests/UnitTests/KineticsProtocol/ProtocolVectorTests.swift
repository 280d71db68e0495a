import KineticsChannel
import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSystem
import XCTest

@testable import KineticsContainer

/// Holds the shipped code to the bytes that the manual gives to authors of other clients. The file was computed with
/// other libraries, so a failure here means that the protocol has changed: mend the code, and not the file.
final class ProtocolVectorTests: XCTestCase {
    private static let fileHeader = [UInt8](repeating: 0, count: 65)

    private var vectors: ProtocolVectors!

    override func setUpWithError() throws { vectors = try ProtocolVectors.load() }

    func testStaticKeysAreDerivedAsPublished() throws {
        let keys = vectors.keys
        XCTAssertEqual(try keys.broker.privateKey.keyPair.publicKey, keys.broker.publicKey.bytes)
        for app in [keys.consumer, keys.provider] {
            let derived = try ContainerKey(secret: Secret(app.containerKey.bytes)).channelKey
            XCTAssertEqual(derived.privateKey.bytes, app.privateKey.bytes)
            XCTAssertEqual(derived.publicKey, app.publicKey.bytes)
        }
    }

    func testValuesAreReadAndWrittenAsPublished() throws {
        XCTAssertFalse(vectors.cbor.isEmpty)
        for vector in vectors.cbor {
            XCTAssertEqual(try CBORReader.decode(vector.bytes.bytes), vector.value)
            if vector.readOnly != true { XCTAssertEqual(try CBORWriter.encode(vector.value), vector.bytes.bytes) }
        }
    }

    func testConnectionIsProvedAsPublished() throws {
        let connection = vectors.connection
        let hello = try payload(of: connection.hello, kind: .hello)
        XCTAssertEqual(try Value(encoding: hello.decodeCBOR(Hello.self)), connection.hello.value)
        let answer = try payload(of: connection.answer, kind: .hello)
        XCTAssertEqual(try Value(encoding: answer.decodeCBOR(Welcome.self)), connection.answer.value)
        XCTAssertEqual(Hello.prologue(for: hello), connection.prologue.bytes)

        let exchange = try Exchange(
            prologue: connection.prologue.bytes,
            initiator: (vectors.keys.consumer.privateKey.keyPair, connection.initiatorEphemeralKey.keyPair),
            responder: (vectors.keys.broker.privateKey.keyPair, connection.responderEphemeralKey.keyPair))
        XCTAssertEqual(Frame.make(.handshake, payload: exchange.first), connection.firstFrame.bytes)
        XCTAssertEqual(Frame.make(.handshake, payload: exchange.second), connection.secondFrame.bytes)
        let confirmation = try exchange.initiator.sending.seal([], nonce: Cipher.Nonce(counter: 0), bound: [])
        XCTAssertEqual(Frame.make(.handshake, payload: confirmation), connection.confirmationFrame.bytes)
    }

    /// A map's keys are written in any order, so each message is read into its type and written back as a value.
    func testControlMessagesAreReadAndWrittenAsPublished() throws {
        let types: [any Notice.Type] = [
            Attach.self, OpenChannel.self, ChannelOpened.self, Resend.self, ChannelClosed.self, Refused.self,
        ]
        XCTAssertFalse(vectors.control.isEmpty)
        for vector in vectors.control {
            var assembler = ControlAssembler()
            let received = try vector.frame.bytes.withUnsafeBytes { try assembler.add(Frame($0), limit: 1 << 20) }
            var message = try XCTUnwrap(received)
            if let op = message.op {
                let type = try XCTUnwrap(types.first { $0.name == op })
                message = try ControlMessage(message.content(type), id: message.id)
            }
            let written = try XCTUnwrap(message.frames().first)
            XCTAssertEqual(written.prefix(Frame.prefixSize), vector.frame.bytes.prefix(Frame.prefixSize))
            XCTAssertEqual(try CBORReader.decode(Array(written.dropFirst(Frame.prefixSize))), vector.value)
        }
    }

    func testChannelIsEstablishedAsPublished() throws {
        let channel = vectors.channel
        let id = try channelID()
        let prologue = ChannelEnd.prologue(
            for: id, consumer: vectors.keys.consumer.bundleID, provider: vectors.keys.provider.bundleID)
        XCTAssertEqual(prologue, channel.prologue.bytes)

        let exchange = try channelExchange()
        let first = ChannelHeader(channel: id, kind: .handshake, isFromProvider: false).frame(carrying: exchange.first)
        let second = ChannelHeader(channel: id, kind: .handshake, isFromProvider: true).frame(carrying: exchange.second)
        XCTAssertEqual(first, channel.firstFrame.bytes)
        XCTAssertEqual(second, channel.secondFrame.bytes)

        let nonce = Cipher.Nonce(counter: 0)
        let directions = [
            (channel.consumerSendingKey, exchange.responder), (channel.providerSendingKey, exchange.initiator),
        ]
        for (key, receiver) in directions {
            let sealed = try Cipher(key: Secret(key.bytes)).seal([1], nonce: nonce, bound: [])
            XCTAssertEqual(receiver.receiving.open(sealed, nonce: nonce, bound: []), [1])
        }
    }

    func testChannelFramesAreSealedAndOpenedAsPublished() throws {
        let ends = try channelEnds()
        var messagesReceived = 0
        for vector in vectors.channel.frames {
            let sender = vector.from == "provider" ? ends.provider : ends.consumer
            let receiver = vector.from == "provider" ? ends.consumer : ends.provider
            try prepare(vector, in: sender)
            let sealed = try XCTUnwrap(sender.nextFrame(now: Instant(nanoseconds: 0)))
            // The transport fills in this part of the prefix, anew on each hop.
            var sent = sealed.bytes.array
            sent[Frame.descriptorCountOffset] = UInt8(sealed.descriptors.count)
            try assertMatches(sent, vector.frame)

            let event = try sent.withUnsafeBytes { bytes in
                let frame = Frame(bytes, descriptors: sealed.descriptors)
                let header = try ChannelHeader(frame)
                XCTAssertEqual(bytes[25], vector.flags)
                XCTAssertEqual(header.timeout, vector.timeout)
                XCTAssertEqual(header.sequence, vector.sequence)
                XCTAssertEqual(header.acknowledged, vector.acknowledged)
                XCTAssertEqual(header.credit, vector.credit)
                return try receiver.receive(frame, header: header)
            }
            if case .message(let received) = event {
                XCTAssertEqual(received.body.array, try message(around: vector).body.array)
                messagesReceived += 1
            }
        }
        XCTAssertEqual(messagesReceived, 7)
    }

    func testAttachmentsAreSealedAndOpenedAsPublished() throws {
        XCTAssertFalse(vectors.attachments.isEmpty)
        for vector in vectors.attachments {
            let writer = try SealingWriter(Descriptor.inMemory(), key: Secret(vector.key.bytes))
            try vector.plaintext.bytes.withUnsafeBytes { try writer.write($0) }
            let file = try writer.finish()
            var chunks = [UInt8](repeating: 0, count: try file.descriptor.status().size - Self.fileHeader.count)
            _ = try chunks.withUnsafeMutableBytes { try file.descriptor.read(into: $0, at: Self.fileHeader.count) }
            try assertMatches(chunks, vector.chunks)
            XCTAssertEqual(try Array(file.data()), vector.plaintext.bytes)
        }
    }

    func testBadInputsAreRefusedAsPublished() throws {
        assertRefused(vectors.refused.cbor) { _ = try CBORReader.decode($0.bytes.bytes) }
        assertRefused(vectors.refused.frames) { _ = try $0.bytes.bytes.withUnsafeBytes(Frame.completeSize) }
        assertRefused(vectors.refused.channelFrames) { vector in
            let provider = try channelEnds().provider
            _ = try vector.bytes.bytes.withUnsafeBytes {
                try provider.receive(Frame($0), header: ChannelHeader(Frame($0)))
            }
        }
        assertRefused(vectors.refused.attachments) { vector in
            let file = try SealedFile(
                descriptor: .inMemory(Self.fileHeader + vector.bytes.bytes), key: Secret(XCTUnwrap(vector.key).bytes),
                size: XCTUnwrap(vector.size))
            _ = try file.data()
        }
    }

    // MARK: Replaying the channel

    private func channelID() throws -> ChannelID { try Value.bytes(Data(vectors.channel.id.bytes)).decode() }

    private func channelExchange() throws -> Exchange {
        try Exchange(
            prologue: vectors.channel.prologue.bytes,
            initiator: (vectors.keys.consumer.privateKey.keyPair, vectors.channel.initiatorEphemeralKey.keyPair),
            responder: (vectors.keys.provider.privateKey.keyPair, vectors.channel.responderEphemeralKey.keyPair))
    }

    private func channelEnds() throws -> (consumer: ChannelEnd, provider: ChannelEnd) {
        let exchange = try channelExchange()
        return (
            ChannelEnd(id: try channelID(), isProvider: false, ciphers: exchange.initiator),
            ChannelEnd(id: try channelID(), isProvider: true, ciphers: exchange.responder)
        )
    }

    private func kind(of vector: ProtocolVectors.ChannelFrame) throws -> ChannelHeader.Kind {
        try XCTUnwrap((1...12).compactMap(ChannelHeader.Kind.init).first { "\($0)" == vector.kind })
    }

    /// Does what makes `end` seal this frame next.
    private func prepare(_ vector: ProtocolVectors.ChannelFrame, in end: ChannelEnd) throws {
        switch try kind(of: vector) {
        case .call, .send, .reply, .failure:
            // A message with descriptors has been waiting since it asked for room.
            if vector.descriptors == 0 { end.enqueue(try message(around: vector)) }
        case .wantDescriptors: end.enqueue(try message(around: vector))
        case .grantDescriptors: try end.grantRoom(for: vector.messageID)
        case .continuation: break
        case let other: try end.signal(other, about: vector.messageID, body: vector.plaintext.bytes)
        }
    }

    /// The whole request or reply that a frame belongs to.
    private func message(around vector: ProtocolVectors.ChannelFrame) throws -> OutgoingMessage {
        let parts = try vectors.channel.frames.filter {
            try $0.from == vector.from && $0.messageID == vector.messageID && kind(of: $0).isWindowed
        }
        let first = try XCTUnwrap(parts.first)
        let route = try first.route.map { try Route(service: $0[0], version: $0[1], method: $0[2]) }
        let message = OutgoingMessage(
            try kind(of: first), id: first.messageID, route: route?.bytes ?? [],
            body: EncodedValue(parts.flatMap(\.plaintext.bytes)),
            descriptors: try (0..<first.descriptors).map { _ in try Descriptor.inMemory() })
        // The time that is left is rounded up to whole milliseconds.
        if first.timeout > 0 { message.deadline = Instant(nanoseconds: Int64(first.timeout) * 1_000_000 - 1) }
        return message
    }

    // MARK: Comparing

    private func payload(of message: ProtocolVectors.Message, kind: Frame.Kind) throws -> [UInt8] {
        let payload = Array(message.frame.bytes.dropFirst(Frame.prefixSize))
        XCTAssertEqual(Frame.make(kind, payload: payload), message.frame.bytes)
        return payload
    }

    private func assertMatches(_ bytes: [UInt8], _ expected: Value, line: UInt = #line) throws {
        let summary: Value = [
            "length": .integer(Int64(bytes.count)), "sha256": .string(try Digest.sha256(bytes).hex),
        ]
        XCTAssertEqual(expected.string == nil ? summary : .string(bytes.hex), expected, line: line)
    }

    private func assertRefused(
        _ refusals: [ProtocolVectors.Refusal], line: UInt = #line, by read: (ProtocolVectors.Refusal) throws -> Void
    ) {
        XCTAssertFalse(refusals.isEmpty, line: line)
        for refusal in refusals {
            XCTAssertThrowsError(try read(refusal), refusal.why, line: line) { error in
                XCTAssertEqual((error as? AppKineticsError)?.code.name, refusal.error, refusal.why, line: line)
            }
        }
    }
}

/// Both sides of one Noise handshake with fixed keys.
private struct Exchange {
    typealias Party = (fixed: KeyPair, ephemeral: KeyPair)

    let first: [UInt8]
    let second: [UInt8]
    let initiator: Handshake.Ciphers
    let responder: Handshake.Ciphers

    init(prologue: [UInt8], initiator: Party, responder: Party) throws {
        var asking = try Handshake(
            initiating: true, prologue: prologue, local: initiator.fixed, remote: responder.fixed.publicKey,
            ephemeral: initiator.ephemeral)
        var answering = try Handshake(
            initiating: false, prologue: prologue, local: responder.fixed, remote: initiator.fixed.publicKey,
            ephemeral: responder.ephemeral)
        first = try asking.write()
        try answering.read(first)
        second = try answering.write()
        try asking.read(second)
        self.initiator = try asking.split()
        self.responder = try answering.split()
    }
}
