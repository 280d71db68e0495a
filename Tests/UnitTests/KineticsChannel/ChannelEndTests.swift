import KineticsChannel
import KineticsModel
import KineticsProtocol
import KineticsSystem
import XCTest

/// A channel end, with a record of what it has sealed and heard.
private final class Peer {
    var end: ChannelEnd
    var sent: [SealedFrame] = []
    var messages: [IncomingMessage] = []
    var signals: [String] = []

    init(_ end: ChannelEnd) { self.end = end }

    func call(_ id: UInt64, body: [UInt8] = [1, 2, 3], descriptors: [Descriptor] = []) throws {
        let route = try Route(service: "a.b", version: "1", method: "m").bytes
        end.enqueue(OutgoingMessage(.call, id: id, route: route, body: EncodedValue(body), descriptors: descriptors))
    }

    func drain() throws -> [SealedFrame] {
        var frames: [SealedFrame] = []
        while let frame = try end.nextFrame(now: Instant(nanoseconds: 0)) { frames.append(frame) }
        sent += frames
        return frames
    }

    func receive(_ frames: [SealedFrame]) throws {
        for frame in frames { try receive(bytes: frame.bytes.array, descriptors: frame.descriptors) }
    }

    func receive(bytes: [UInt8], descriptors: [Descriptor] = []) throws {
        let event = try bytes.withUnsafeBytes {
            let frame = Frame($0, descriptors: descriptors)
            return try end.receive(frame, header: ChannelHeader(frame))
        }
        switch event {
        case .nothing: break
        case .message(let message): messages.append(message)
        case .cancelled(let id): signals.append("cancelled \(id)")
        case .roomWanted(let id, let count): signals.append("room for \(count) in \(id)")
        case .refused, .goodbye, .itemCredit, .progress: signals.append("\(event)")
        }
    }

    /// Passes frames both ways until neither end has any.
    func exchange(with other: Peer) throws {
        while true {
            let ours = try drain()
            let theirs = try other.drain()
            if ours.isEmpty, theirs.isEmpty { return }
            try other.receive(ours)
            try receive(theirs)
        }
    }
}

final class ChannelEndTests: XCTestCase {
    func testMessageOfAnySizeArrivesWholeInBoundedFrames() throws {
        for (size, frames) in [(0, 1), (65519, 1), (65520, 2), (1 << 20, 17)] {
            let (consumer, provider) = try connect()
            let body = randomBytes(size)
            try consumer.call(1, body: body)
            try consumer.exchange(with: provider)
            XCTAssertTrue(provider.messages.map(\.body.array) == [body])
            XCTAssertEqual(try Route(bytes: XCTUnwrap(provider.messages.first).route).method, "m")
            XCTAssertEqual(consumer.sent.count, frames)
            XCTAssertTrue(consumer.sent.allSatisfy { $0.bytes.count <= Frame.maximumSize })
        }
    }

    func testSenderStallsWithoutCreditAndResumesWithIt() throws {
        let (consumer, provider) = try stalled()
        XCTAssertEqual(consumer.sent.count, 4)
        XCTAssertTrue(provider.messages.isEmpty)
        provider.end.withholdsCredit = false
        try consumer.exchange(with: provider)
        XCTAssertEqual(provider.messages.map(\.body.count), [1 << 20])
    }

    func testCancellationDoesNotWaitForCredit() throws {
        let (consumer, provider) = try stalled()
        XCTAssertTrue(try consumer.end.withdraw(1))
        try consumer.exchange(with: provider)
        XCTAssertEqual(provider.signals, ["cancelled 1"])
        provider.end.withholdsCredit = false
        try consumer.call(2)
        try consumer.exchange(with: provider)
        XCTAssertEqual(provider.messages.map(\.id), [2])
    }

    func testAcknowledgementDoesNotWaitForCredit() throws {
        let (consumer, provider) = try stalled()
        provider.end.enqueue(OutgoingMessage(.reply, id: 9, body: EncodedValue(randomBytes(Limits.windowBytes / 2))))
        try consumer.exchange(with: provider)
        XCTAssertEqual(provider.end.lastDelivered, 9)
        XCTAssertEqual(consumer.end.queuedMessages, 1)
    }

    func testOnlyAnUnsentMessageCanBeWithdrawn() throws {
        let (consumer, provider) = try connect()
        for id: UInt64 in 1...3 { try consumer.call(id) }
        XCTAssertTrue(try consumer.end.withdraw(2))
        try consumer.exchange(with: provider)
        XCTAssertFalse(try consumer.end.withdraw(3))
        XCTAssertEqual(provider.messages.map(\.id), [1, 3])
        XCTAssertEqual(provider.signals, [])
    }

    func testDescriptorsWaitForRoom() throws {
        let (consumer, provider) = try connect()
        let files = try (0..<40).map { _ in try Descriptor.inMemory() }
        try consumer.call(1, descriptors: files)
        try consumer.exchange(with: provider)
        XCTAssertEqual(provider.signals, ["room for 40 in 1"])
        XCTAssertTrue(provider.messages.isEmpty)
        try provider.end.grantRoom(for: 1)
        try consumer.exchange(with: provider)
        XCTAssertEqual(consumer.sent.map(\.descriptors.count), [0, 16, 16, 8])
        XCTAssertEqual(provider.messages.first?.descriptors.map(\.number), files.map(\.number))
    }

    func testReplayedFrameIsDropped() throws {
        let (consumer, provider) = try connect()
        try consumer.call(1)
        let frames = try consumer.drain()
        try provider.receive(frames + frames)
        XCTAssertEqual(provider.messages.map(\.id), [1])
    }

    func testFlippedBitInHeaderRouteOrBodyIsRefused() throws {
        let (consumer, provider) = try connect()
        try consumer.call(1)
        let bytes = try XCTUnwrap(consumer.drain().first).bytes.array
        for index in Frame.prefixSize..<bytes.count {
            XCTAssertThrowsError(try Peer(provider.end).receive(bytes: bytes.flippingBit(at: index)), "byte \(index)")
        }
        try provider.receive(bytes: bytes)
        XCTAssertEqual(provider.messages.count, 1)
    }

    func testFrameOutOfOrderIsRefused() throws {
        let (consumer, provider) = try connect()
        for id: UInt64 in 1...2 { try consumer.call(id) }
        assertThrows(.protocolViolation) { try provider.receive(consumer.drain().reversed()) }
        XCTAssertTrue(provider.messages.isEmpty)
    }

    func testUnacknowledgedFramesAreResentByteForByte() throws {
        let (consumer, provider) = try connect()
        for id: UInt64 in 1...3 { try consumer.call(id) }
        let frames = try consumer.drain()
        try provider.receive([frames[0]])
        try provider.end.signal(.acknowledgement)
        try consumer.receive(provider.drain())
        XCTAssertEqual(consumer.end.lastDelivered, 1)
        let again = consumer.end.framesToResend(from: 0)
        XCTAssertEqual(again.map(\.bytes.array), frames.dropFirst().map(\.bytes.array))
        try provider.receive(again)
        XCTAssertEqual(provider.messages.map(\.id), [1, 2, 3])
    }

    func testSequenceNumbersNeverRepeatAcrossResends() throws {
        let (consumer, provider) = try connect()
        for id: UInt64 in 1...20 {
            try consumer.call(id, body: randomBytes(Int(id) * 5000))
            try consumer.end.signal(.cancel, about: id + 100)
            _ = try consumer.drain()
            try provider.receive(consumer.end.framesToResend(from: 0))
            provider.end.enqueue(OutgoingMessage(.reply, id: id, body: EncodedValue([])))
            try consumer.exchange(with: provider)
        }
        for peer in [consumer, provider] {
            let numbers = try peer.sent.map { try $0.bytes.withUnsafeBytes { try ChannelHeader(Frame($0)).sequence } }
            XCTAssertEqual(numbers, Array(0..<UInt64(numbers.count)))
            XCTAssertEqual(peer.messages.map(\.id), Array(1...20))
        }
    }

    private func connect() throws -> (consumer: Peer, provider: Peer) {
        var pair = try HandshakePair()
        let ciphers = try pair.finish()
        let id = ChannelID()
        return (
            Peer(ChannelEnd(id: id, isProvider: false, ciphers: ciphers.initiator)),
            Peer(ChannelEnd(id: id, isProvider: true, ciphers: ciphers.responder))
        )
    }

    /// A consumer that has spent its window on the start of message 1.
    private func stalled() throws -> (consumer: Peer, provider: Peer) {
        let (consumer, provider) = try connect()
        provider.end.withholdsCredit = true
        try consumer.call(1, body: randomBytes(1 << 20))
        try provider.receive(consumer.drain())
        try provider.end.signal(.acknowledgement)
        try consumer.exchange(with: provider)
        return (consumer, provider)
    }
}
