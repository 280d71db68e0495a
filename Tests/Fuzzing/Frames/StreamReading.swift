import CLinux
import Glibc
import KineticsModel
import KineticsProtocol
import KineticsSystem
import KineticsTransport

/// Feeds a `FrameStream` through a socket pair, each piece once the last has been read, and compares the frames
/// with those that a plain walk over the bytes finds.
///
/// An input is a count of cuts, a length and a number of descriptors for each, and then the bytes.
final class StreamReading: FrameStreamDelegate {
    private struct Piece {
        let bytes: [UInt8]
        let descriptors: Int
    }

    /// Less than a socket holds, so that no write is cut short.
    private static let longestInput: Int = 100_000

    private let loop: EventLoop
    private let stream: FrameStream
    private let peer: Descriptor
    private let attachment: Descriptor
    private var pieces: ArraySlice<Piece>
    private var unreadBytes: Int = 0
    private var frames: [(bytes: [UInt8], descriptors: Int)] = []
    private var hasEnded: Bool = false
    private var isRefused: Bool = false

    static func probe() throws -> Probe {
        let frames = try ControlMessage(Resolve(address: "a.b"), id: 1).frames()[0] + Frame.make(.hello, payload: [])
        var announcing = frames
        announcing[5] = 2
        let largest = Frame.make(.channel, payload: repeatElement(7, count: Frame.maximumSize - Frame.prefixSize))
        let seeds: [[UInt8]] = [
            [0] + frames, [2, 0, 0, 3, 0, 0, 0, 9, 0] + frames, [1, 0, 0, 1, 2] + announcing,
            [1, 1, 0, 0, 0] + largest,
        ]
        return Probe(name: "stream", seeds: seeds, run: run)
    }

    private static func run(_ bytes: [UInt8]) throws -> Bool {
        var input = Input(Array(bytes.prefix(longestInput)))
        let cuts = (0..<input.byte() % 16).map { _ in (input.number(), Int(input.byte()) % 4) }
        let wire = Array(input.rest)
        let pieces = (cuts + [(wire.count, 0)]).map { Piece(bytes: input.take($0), descriptors: $1) }
        let reading = try StreamReading(pieces.filter { !$0.bytes.isEmpty })
        try reading.readToEnd()

        let (expected, isSound) = walk(wire)
        let sent = pieces.reduce(0) { $0 + $1.descriptors }
        try demand(expected.starts(with: reading.frames.map(\.bytes)), "frames arrive whole and in order")
        try demand(reading.frames.allSatisfy { $0.descriptors == $0.bytes[5] }, "frames get what they announce")
        try demand(reading.frames.reduce(0) { $0 + $1.descriptors } <= sent, "a descriptor is delivered once")
        try demand(reading.isRefused || (isSound && reading.frames.count == expected.count), "no frame is lost")
        if isSound, sent == 0, expected.allSatisfy({ $0[5] == 0 }) {
            try demand(!reading.isRefused, "sound frames are accepted")
        }
        return !reading.isRefused && !expected.isEmpty
    }

    private static func walk(_ wire: [UInt8]) -> (frames: [[UInt8]], isSound: Bool) {
        var input = Input(wire)
        var frames = [[UInt8]]()
        while input.rest.count >= Frame.prefixSize {
            let size = input.rest.prefix(4).reduce(0) { $0 << 8 | Int($1) }
            guard (Frame.prefixSize...Frame.maximumSize).contains(size) else { return (frames, false) }
            guard size <= input.rest.count else { break }
            frames.append(input.take(size))
        }
        return (frames, true)
    }

    private init(_ pieces: [Piece]) throws {
        let ends = try UnixSocket.pair(holding: 2 * Self.longestInput)
        let socket = ends.first
        peer = ends.second
        loop = try EventLoop()
        stream = FrameStream(socket, on: loop)
        attachment = try .inMemory()
        self.pieces = pieces[...]
    }

    private func readToEnd() throws {
        let watchdog = Alarm(on: loop) { [loop] in loop.stop() }
        try loop.withLock {
            watchdog.set(after: .seconds(90))
            try stream.start(delegate: self)
            streamProgressed()
        }
        loop.run()
        loop.withLock {
            watchdog.cancel()
            stream.close()
        }
        try demand(hasEnded, "the stream reads to its end")
    }

    func received(_ frame: Frame) {
        frames.append((Array(frame.bytes), frame.descriptors.count))
        unreadBytes -= frame.bytes.count
        streamProgressed()
    }

    func streamProgressed() {
        guard unreadBytes == stream.unfinishedBytes else { return }
        if let piece = pieces.popFirst() {
            let numbers = Array(repeating: attachment.number, count: piece.descriptors)
            unreadBytes += ak_send(peer.number, piece.bytes, piece.bytes.count, numbers, Int32(numbers.count))
        }
        if pieces.isEmpty { shutdown(peer.number, Int32(SHUT_WR)) }
    }

    func streamEnded(error: AppKineticsError?) {
        hasEnded = true
        isRefused = error != nil
        loop.stop()
    }
}
