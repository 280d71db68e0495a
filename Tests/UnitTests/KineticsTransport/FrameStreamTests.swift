import CLinux
import KineticsModel
import KineticsProtocol
import KineticsSystem
import KineticsTransport
import TestSupport
import XCTest

final class FrameStreamTests: XCTestCase {
    /// Records what one end of a socket pair receives.
    private final class Recorder: FrameStreamDelegate {
        let loop: EventLoop
        let stream: FrameStream
        var payloads: [[UInt8]] = []
        var descriptors: [[Descriptor]] = []
        var hasEnded: Bool = false
        var pausesAfterEachFrame: Bool = false
        var mayPassDescriptors: Bool = true
        var error: AppKineticsError?
        private let changed: DispatchSemaphore = DispatchSemaphore(value: 0)

        init(_ socket: Descriptor, taking wanted: WantedDescriptors = .files) throws {
            loop = try EventLoop.shared()
            stream = FrameStream(socket, taking: wanted, on: loop)
            try loop.withLock { try stream.start(delegate: self) }
        }

        var bytesRead: Int { payloads.reduce(stream.unfinishedBytes) { $0 + Frame.prefixSize + $1.count } }

        func received(_ frame: Frame) {
            payloads.append(Array(frame.payload))
            descriptors.append(frame.descriptors)
            if pausesAfterEachFrame { stream.pause() }
            changed.signal()
        }

        func streamEnded(error: AppKineticsError?) {
            hasEnded = true
            self.error = error
            changed.signal()
        }

        func streamProgressed() { changed.signal() }
        func mayPass(descriptors count: Int) -> Bool { mayPassDescriptors }
        func close() { loop.withLock { stream.close() } }

        func wait(until condition: () -> Bool) throws {
            while !loop.withLock(condition) {
                guard changed.wait(timeout: .now() + 60) == .success else {
                    throw AppKineticsError(.timedOut, "The stream made no progress.")
                }
            }
        }
    }

    func testFramesSurviveACutAtEveryByte() throws {
        let payloads: [[UInt8]] = [[1, 2, 3], [], Array(0..<20)]
        let bytes = payloads.flatMap { Frame.make(.control, payload: $0) }
        for cut in bytes.indices {
            let (reader, peer) = try connect()
            defer { reader.close() }
            try peer.write(Array(bytes[..<cut]))
            try reader.wait { reader.bytesRead == cut }
            try peer.write(Array(bytes[cut...]))
            try reader.wait { reader.bytesRead == bytes.count }
            XCTAssertEqual(reader.payloads, payloads, "cut at \(cut)")
        }
    }

    func testDescriptorsArriveWithTheirOwnFrames() throws {
        let (reader, peer) = try connect()
        let writer = try Recorder(peer)
        defer { for end in [reader, writer] { end.close() } }
        let batches: [[UInt8]] = [[], [1], [2, 3], [], Array(4..<20), [], [], [20]]
        // More than the socket holds, so that writes are cut short too.
        let payloads = batches.map { _ in randomBytes(60_000) }
        try writer.loop.withLock {
            for (batch, payload) in zip(batches, payloads) {
                writer.stream.send(
                    Frame.make(.control, payload: payload), descriptors: try batch.map { try .inMemory([$0]) })
            }
        }
        try reader.wait { reader.payloads.count == batches.count }
        XCTAssertTrue(reader.payloads == payloads)
        XCTAssertEqual(try reader.descriptors.map { try $0.flatMap { try $0.readToEnd(limit: 1) } }, batches)
    }

    func testKeptAndCopiedFramesArriveInOrderWhereverTheSocketFillsUp() throws {
        var generator = SeededGenerator(state: 1)
        for _ in 0..<50 {
            let (reader, peer) = try connect()
            let writer = try Recorder(peer)
            defer { for end in [reader, writer] { end.close() } }
            let payloads = (0..<12).map { _ in
                randomBytes([10, 20_000, 60_000].randomElement(using: &generator) ?? 0)
            }
            let withFile = Int.random(in: payloads.indices, using: &generator)
            try writer.loop.withLock {
                for (index, payload) in payloads.enumerated() {
                    let frame = Frame.make(.channel, payload: payload)
                    var buffer = ByteBuffer(capacity: frame.count)
                    buffer.extend(by: frame.count).copyMemory(from: frame, byteCount: frame.count)
                    if index == withFile {
                        writer.stream.send(frame, descriptors: [try .inMemory()])
                    } else {
                        writer.stream.send(keeping: buffer)
                    }
                }
            }
            try reader.wait { reader.payloads.count == payloads.count }
            XCTAssertTrue(reader.payloads == payloads)
            XCTAssertEqual(reader.descriptors.firstIndex { !$0.isEmpty }, withFile)
        }
    }

    func testMalformedPrefixEndsTheStream() throws {
        // Too short, too long, and announcing a descriptor that never came.
        for hex in ["0000000703000000", "7fffffff03000000", "0000000803010000"] {
            let (reader, peer) = try connect()
            defer { reader.close() }
            try peer.write(unhex(hex))
            try reader.wait { reader.hasEnded }
            XCTAssertEqual(reader.error?.code, .protocolViolation, hex)
            XCTAssertEqual(reader.payloads, [])
        }
    }

    func testLastFrameIsDeliveredBeforeACleanEnd() throws {
        let (reader, peer) = try connect()
        defer { reader.close() }
        try peer.write(Frame.make(.control, payload: [7]))
        shutdown(peer.number, Int32(SHUT_RDWR))
        try reader.wait { reader.hasEnded }
        XCTAssertEqual(reader.payloads, [[7]])
        XCTAssertNil(reader.error)
    }

    func testPausedStreamHoldsItsFramesTheirDescriptorsAndItsEnd() throws {
        let (reader, peer) = try connect()
        defer { reader.close() }
        let writer = try Recorder(peer)
        let payloads: [[UInt8]] = [[1], [2], [3], [4]] + [5, 6].map { Array(repeating: $0, count: 60_000) }
        let file = try Descriptor.inMemory([9])
        reader.loop.withLock {
            reader.pausesAfterEachFrame = true
            for payload in payloads {
                writer.stream.send(Frame.make(.control, payload: payload), descriptors: payload == [3] ? [file] : [])
            }
            writer.stream.close()
        }
        for count in 1...payloads.count {
            try reader.wait { reader.payloads.count >= count }
            reader.loop.withLock {
                XCTAssertEqual(reader.payloads.count, count)
                XCTAssertFalse(reader.hasEnded)
                reader.stream.resume()
            }
        }
        try reader.wait { reader.hasEnded }
        XCTAssertNil(reader.error)
        XCTAssertTrue(reader.payloads == payloads)
        XCTAssertEqual(reader.descriptors.map(\.count), [0, 0, 1, 0, 0, 0])
    }

    func testSocketIsTakenOnlyWithAControlFrameAndOnlyWhereLanesAre() throws {
        for takesLanes in [false, true] {
            let (reader, peer) = try connect(taking: takesLanes ? .filesAndLanes : .files)
            let writer = try Recorder(peer)
            defer { for end in [reader, writer] { end.close() } }
            let socket = try UnixSocket.pair(holding: 0).first
            writer.loop.withLock {
                writer.stream.send(Frame.make(.control, payload: []), descriptors: [socket])
                writer.stream.send(Frame.make(.channel, payload: []), descriptors: [socket])
            }
            try reader.wait { reader.payloads.count == 2 }
            XCTAssertEqual(try reader.descriptors.map { try $0[0].status().isRegularFile }, [!takesLanes, true])
        }
    }

    func testUnwantedDescriptorsEndTheStreamBeforeTheirFrameIsWhole() throws {
        let file = try Descriptor.inMemory()
        for (wanted, count): (WantedDescriptors, Int) in [(.nothing, 1), (.files, 17), (.filesAndLanes, 253)] {
            let (reader, peer) = try connect(taking: wanted)
            defer { reader.close() }
            let numbers = Array(repeating: file.number, count: count)
            try systemCall("write") { ak_send(peer.number, [UInt8(0)], 1, numbers, Int32(count)) }
            try reader.wait { reader.hasEnded }
            XCTAssertEqual(reader.error?.code, .protocolViolation)
        }
    }

    func testLaneThatMayNotPassHoldsUpNoFrame() throws {
        let (reader, peer) = try connect(taking: .filesAndLanes)
        let writer = try Recorder(peer)
        defer { for end in [reader, writer] { end.close() } }
        let socket = try UnixSocket.pair(holding: 0).first
        writer.loop.withLock {
            writer.mayPassDescriptors = false
            writer.stream.send(Frame.make(.channel, payload: [1]))
            writer.stream.send(Frame.make(.control, payload: [2]), descriptors: [socket])
            writer.stream.send(Frame.make(.channel, payload: [3]))
        }
        try reader.wait { reader.payloads.count == 3 }
        XCTAssertEqual(reader.payloads, [[1], [2], [3]])
        XCTAssertEqual(reader.descriptors.map(\.count), [0, 0, 0])
        XCTAssertEqual(writer.loop.withLock { writer.stream.queuedDescriptors }, 0)
    }

    func testDrainDeliversAllThatWasWrittenAndCloses() throws {
        let (reader, peer) = try connect()
        let payloads = (0..<3).map { _ in randomBytes(50_000) }
        try reader.loop.withLock {
            for payload in payloads { try peer.write(Frame.make(.control, payload: payload)) }
            reader.stream.drain()
            XCTAssertTrue(reader.payloads == payloads)
            XCTAssertFalse(reader.stream.isOpen)
        }
    }

    private func connect(taking wanted: WantedDescriptors = .files) throws -> (Recorder, Descriptor) {
        let ends = try UnixSocket.pair(holding: 100_000)
        return (try Recorder(ends.first, taking: wanted), ends.second)
    }
}
