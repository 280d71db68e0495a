import Glibc
import KineticsSystem

/// Writes to a pipe on the loop, one turn's lines at a time. Once the reader has gone, everything is dropped.
final class LineWriter: Flushable {
    /// Called whenever bytes have left, or have been dropped.
    var onProgress: (() -> Void)?
    private(set) var queuedBytes: Int = 0

    private let loop: EventLoop
    private var watch: Watch?
    private var blocks: Queue<[UInt8]> = Queue()
    /// How much of the first block has left.
    private var offset: Int = 0
    /// This turn's lines.
    private var gathered: [UInt8] = []

    init(_ pipe: Descriptor, on loop: EventLoop) throws {
        try pipe.setNonblocking()
        self.loop = loop
        watch = try Watch(pipe, for: .edgeTriggered, on: loop) { [weak self] in
            if $0.meansEnd {
                self?.close()
            } else {
                self?.flush()
            }
        }
    }

    var isOpen: Bool { watch != nil }

    func write(_ line: [UInt8]) {
        guard isOpen else { return }
        if gathered.isEmpty {
            gathered = line
            loop.deferFlush(self)
        } else {
            gathered += line
        }
        queuedBytes += line.count
    }

    func flush() {
        guard let watch else { return }
        if !gathered.isEmpty { blocks.append(exchange(&gathered, with: [])) }
        do {
            try writeBlocks(to: watch.descriptor)
        } catch {
            close()
            return
        }
        watch.change(to: blocks.isEmpty ? .edgeTriggered : [.writable, .edgeTriggered])
        onProgress?()
    }

    /// The reader sees the end of its input.
    func close() {
        watch = nil
        blocks = Queue()
        gathered = []
        queuedBytes = 0
        onProgress?()
    }

    private func writeBlocks(to pipe: Descriptor) throws {
        while let block = blocks.first {
            let written = try ignoring(EAGAIN) {
                try block[offset...].withUnsafeBytes { bytes in
                    try systemCall("write \(pipe.name)") { Glibc.write(pipe.number, bytes.baseAddress, bytes.count) }
                }
            }
            guard let written else { return }
            offset += written
            queuedBytes -= written
            guard offset == block.count else { continue }
            blocks.popFirst()
            offset = 0
        }
    }
}
