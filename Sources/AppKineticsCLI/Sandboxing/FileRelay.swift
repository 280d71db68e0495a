import Glibc
import KineticsSystem

/// Gives a sandboxed program pipes in place of the files that its standard streams are redirected to.
///
/// Through /proc it could open such a file anew, and so change its input or read and empty a log that it may only add to.
final class FileRelay {
    private var outputs: [Promise<Void>] = []

    func redirect(_ command: inout Command) throws {
        let isShared =
            try command.output.map { try command.errors?.status().isSameFile(as: $0.status()) == true } ?? false
        if let file = try Self.file(command.input) {
            let pipe = try Descriptor.pipe()
            command.input = pipe.reader
            // The program need not read it all.
            try startThread(named: "kinetics-input") { [writer = pipe.writer] in try? writer.write(contentsOf: file) }
        }
        if let file = try Self.file(command.output) {
            command.output = try pipe(to: file)
            // With one pipe, the two keep their order.
            if isShared { command.errors = command.output }
        }
        if let file = try Self.file(command.errors) { command.errors = try pipe(to: file) }
    }

    /// Waits for the rest of the output, and throws if any could not be written. Call it once the program has ended.
    func finish() async throws {
        for output in outputs { try await output.value }
    }

    private func pipe(to file: Descriptor) throws -> Descriptor {
        let pipe = try Descriptor.pipe()
        let copied = Promise<Void>()
        try startThread(named: "kinetics-output") { [reader = pipe.reader] in
            copied.resolve(Result { try file.write(contentsOf: reader) })
        }
        outputs.append(copied)
        return pipe.writer
    }

    private static func file(_ stream: Descriptor?) throws -> Descriptor? {
        guard let kind = try stream.map({ try $0.status().raw.st_mode & S_IFMT }) else { return nil }
        return [S_IFREG, S_IFDIR, S_IFBLK].contains(kind) ? stream : nil
    }
}
