import Glibc
import KineticsSystem

/// Copies one descriptor to another on a thread of its own, and then lets go of both.
///
/// Either may be non-blocking, since a program that shares a standard stream can make it so.
struct Pump: Sendable {
    typealias Ending = (mark: UInt8, absence: any Error)

    private let done: Promise<Void> = Promise()

    /// With `ending`, it stops at that byte, and fails with that error if the source ends first.
    init(from source: Descriptor, to target: Descriptor, ending: Ending? = nil) throws {
        let ends = Guarded<(source: Descriptor, target: Descriptor)?>((source, target))
        try startThread(named: "kinetics-pump") { [done] in
            guard let ends = ends.withLock({ $0.take() }) else { return }
            done.resolve(Result { try Self.copy(ends.source, to: ends.target, ending: ending) })
        }
    }

    func finish() async throws { try await done.value }

    private static func copy(_ source: Descriptor, to target: Descriptor, ending: Ending?) throws {
        let block = UnsafeMutableRawBufferPointer.allocate(byteCount: 256 << 10, alignment: 1)
        defer { block.deallocate() }
        while true {
            let count = try whenReady(source, for: POLLIN) { try source.readSome(into: block) }
            if count == 0, let ending { throw ending.absence }
            let isLast = count == 0 || block[count - 1] == ending?.mark
            var rest = UnsafeRawBufferPointer(rebasing: block[..<count].dropLast(isLast ? 1 : 0))
            while !rest.isEmpty {
                let written = try whenReady(target, for: POLLOUT) {
                    try systemCall("write \(target.name)") { write(target.number, rest.baseAddress, rest.count) }
                }
                rest = UnsafeRawBufferPointer(rebasing: rest[written...])
            }
            if isLast { return }
        }
    }

    private static func whenReady(_ descriptor: Descriptor, for event: Int32, _ attempt: () throws -> Int) throws -> Int
    {
        while true {
            if let count = try ignoring(EAGAIN, body: attempt) { return count }
            var waiting = pollfd(fd: descriptor.number, events: Int16(event), revents: 0)
            try systemCall("wait for \(descriptor.name)") { poll(&waiting, 1, -1) }
        }
    }
}
