import CLinux
import Glibc
import KineticsProtocol
import KineticsSystem

/// Reads lines from a pipe on the loop. While it is paused it reads nothing, and the writer waits.
final class LineReader {
    /// Each is nil once the pipe has ended or is closed.
    var onLine: ((LineSplitter.Line) -> Void)?
    var onEnd: (() -> Void)?

    private let loop: EventLoop
    private let pipe: Descriptor
    private var watch: Watch?
    private var splitter: LineSplitter
    private var pauses: Int = 0
    /// What is still to be read, once the writer has gone.
    private var remainingBytes: Int?
    private var isDelivering: Bool = false

    init(_ pipe: Descriptor, on loop: EventLoop, limit: Int = Limits.parameterJSONBytes) throws {
        try pipe.setNonblocking()
        splitter = LineSplitter(limit: limit)
        self.pipe = pipe
        self.loop = loop
        watch = try Watch(pipe, for: [.readable, .peerClosed, .edgeTriggered], on: loop) { [weak self] in
            self?.read(isEnding: $0.meansEnd)
        }
    }

    func pause() { pauses += 1 }

    func resume() {
        pauses -= 1
        guard pauses == 0 else { return }
        deliverLines()
        readLater()
    }

    /// The writer's own children may hold the pipe open for ever, so it ends with what it holds now.
    func noteEndOfWriter() {
        guard remainingBytes == nil else { return }
        remainingBytes = max(0, Int(ak_unread_input(pipe.number)))
        deliverLines()
        readLater()
    }

    func close() {
        watch = nil
        onLine = nil
        onEnd = nil
    }

    private func readLater() { watch?.rearm() }

    /// One block a turn, so that a writer that never stops cannot keep the loop.
    private func read(isEnding: Bool) {
        guard pauses == 0, remainingBytes != 0 else { return }
        let room = UnsafeMutableRawBufferPointer(rebasing: loop.scratch.prefix(remainingBytes ?? .max))
        do {
            guard let count = try ignoring(EAGAIN, body: { try pipe.readSome(into: room) }) else { return }
            splitter.append(UnsafeRawBufferPointer(rebasing: room[..<count]))
            remainingBytes = count == 0 ? 0 : remainingBytes.map { $0 - count }
            if count == room.count || isEnding { readLater() }
        } catch {
            remainingBytes = 0
        }
        deliverLines()
    }

    private func deliverLines() {
        guard !isDelivering else { return }
        isDelivering = true
        defer { isDelivering = false }
        if remainingBytes == 0 { splitter.end() }
        while pauses == 0, let onLine, let line = splitter.next() {
            if !line.isBlank { onLine(line) }
        }
        guard pauses == 0, remainingBytes == 0 else { return }
        let ended = onEnd
        close()
        ended?()
    }
}
