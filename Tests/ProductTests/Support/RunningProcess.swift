import Foundation
import KineticsModel
import KineticsProtocol
import KineticsSystem

struct TestFailure: Error, CustomStringConvertible {
    let description: String

    init(_ description: String) { self.description = description }
}

/// Only a hung test ever waits this long.
let patience: Duration = .seconds(isSanitized ? 600 : 90)

/// A program that a test has started. Every wait is for an event: a line, or the exit.
final class RunningProcess {
    struct Ending {
        let status: ExitStatus
        let output: String
        let errors: String

        var code: Int32 { status.code }
        var json: Value {
            get throws {
                try JSONReader.read(Array(output.utf8), source: "The output \(output.quoted), after \(errors.quoted),")
            }
        }
    }

    let child: ChildProcess
    private(set) var hasFinished: Bool = false
    private let name: String
    private let output: LineReader
    private let errors: Descriptor

    init(_ command: Command, input: [UInt8] = []) throws {
        var command = command
        let reader: Descriptor
        let pipe = try Descriptor.pipe()
        reader = pipe.reader
        command.output = pipe.writer
        name = command.words.map(Path.name).joined(separator: " ")
        output = LineReader(reader)
        errors = try command.errors ?? .inMemory()
        // A session of its own keeps the program away from the terminal that the tests were started on.
        command.input = try command.input ?? .inMemory(input)
        command.errors = errors
        command.grouping = .ownSession
        child = try command.start()
    }

    var pid: Int32 { child.pid }

    var errorsSoFar: String {
        var bytes = [UInt8](repeating: 0, count: (try? errors.status().size) ?? 0)
        _ = try? bytes.withUnsafeMutableBytes { try errors.read(into: $0, at: 0) }
        return String(decoding: bytes, as: UTF8.self)
    }

    func readLine() throws -> String {
        guard let line = try output.read(upTo: "\n") else {
            throw TestFailure("\(name) ended early. It said: \(output.rest) \(errorsSoFar)")
        }
        return String(line.dropLast())
    }

    /// Skips lines until this one comes.
    @discardableResult
    func awaitLine(_ expected: String) throws -> RunningProcess {
        var skipped: [String] = []
        do {
            while true {
                let line = try readLine()
                if line == expected { break }
                skipped.append(line)
            }
        } catch {
            throw TestFailure("No line \(expected.quoted) came after \(skipped.suffix(5)). \(error)")
        }
        return self
    }

    func signal(_ number: Int32) { kill(pid, number) }

    /// Stops the process, and returns once it has stopped.
    func freeze() {
        signal(SIGSTOP)
        var info = siginfo_t()
        waitid(P_PID, id_t(pid), &info, WSTOPPED | WNOWAIT)
    }

    @discardableResult
    func finish(after number: Int32? = nil) throws -> Ending {
        number.map(signal)
        try output.readUntilEnd(or: child.handle)
        try LineReader.awaitReadable([child.handle], what: "the end of \(name)")
        hasFinished = true
        return Ending(status: child.reap(), output: output.rest, errors: errorsSoFar)
    }
}

/// Blocking reads of text from a pipe or a terminal.
final class LineReader {
    private let source: Descriptor
    private var buffer: [UInt8] = []

    init(_ source: Descriptor) { self.source = source }

    var rest: String { String(decoding: buffer, as: UTF8.self) }

    /// The text up to and with `marker`, or nil if the end comes first.
    func read(upTo marker: String) throws -> String? {
        while true {
            if let range = buffer.firstRange(of: marker.utf8) {
                defer { buffer.removeFirst(range.upperBound) }
                return String(decoding: buffer[..<range.upperBound], as: UTF8.self)
            }
            try Self.awaitReadable([source], what: "\(marker.quoted) after \(rest.quoted)")
            guard fill() else { return nil }
        }
    }

    /// A program's own children may keep the pipe open after it has gone, so its exit ends the reading too.
    func readUntilEnd(or exit: Descriptor) throws {
        while try Self.awaitReadable([source, exit], what: "the end of the output")[0], fill() {}
    }

    @discardableResult
    static func awaitReadable(_ descriptors: [Descriptor], what: @autoclosure () -> String) throws -> [Bool] {
        var entries = descriptors.map { pollfd(fd: $0.number, events: Int16(POLLIN), revents: 0) }
        let count = try systemCall("poll") {
            poll(&entries, nfds_t(descriptors.count), Int32(patience.components.seconds * 1000))
        }
        guard count > 0 else { throw TestFailure("Gave up waiting for \(what()).") }
        return entries.map { $0.revents != 0 }
    }

    private func fill() -> Bool {
        var block = [UInt8](repeating: 0, count: 65536)
        // A terminal whose other side has closed fails instead of ending.
        let count = (try? block.withUnsafeMutableBytes(source.readSome)) ?? 0
        buffer += block[..<count]
        return count > 0
    }
}
