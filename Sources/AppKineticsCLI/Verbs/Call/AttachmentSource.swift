import AppKinetics
import Glibc
import KineticsProtocol
import KineticsSystem

/// What one `--attach` names: a file, a pipe or standard input.
struct AttachmentSource: Sendable {
    private enum Contents {
        /// It is opened again when its turn comes, so that many files do not take many descriptors.
        case file(path: String)
        /// It can be read only once. It stays open from the start, since closing it would end its writer.
        case stream(Descriptor)
    }

    private static let descriptorFolders: [String] = ["/dev/fd", "/proc/self/fd"]

    private let contents: Contents
    private var name: String

    /// Checks and opens all that the command line attaches, and reads none of it yet.
    static func all(in arguments: Arguments, paramsAreOnInput: Bool) throws -> [AttachmentSource] {
        let paths = arguments.all("--attach") ?? []
        try Attachment.checkCount(paths.count)
        let readersOfInput = paths.count { $0 == "-" } + (paramsAreOnInput ? 1 : 0)
        guard readersOfInput <= 1 else { throw readTwice(Descriptor.standardInput) }
        var sources: [AttachmentSource] = []
        var mayBeNamed = false
        for (option, value) in arguments.optionsInOrder {
            if option == "--attach" {
                sources.append(try AttachmentSource(path: value))
                mayBeNamed = true
            } else if option == "--attach-name" {
                guard mayBeNamed else { throw UsageError("Put each --attach-name after the --attach that it names.") }
                guard Path.isLegalName(value) else {
                    throw UsageError("\(value.quoted) is not a file name. Use 1 to 255 bytes, with no slash.")
                }
                sources[sources.count - 1].name = value
                mayBeNamed = false
            }
        }
        guard sources.count(where: { $0.stream != nil }) <= Limits.pipesPerCall else {
            throw AppKineticsError(
                .limitExceeded, "A call can attach \(Limits.pipesPerCall) pipes at most. Give the rest as files.")
        }
        try checkAreDistinct(sources.compactMap(\.stream) + (paramsAreOnInput ? [.standardInput] : []))
        return sources
    }

    /// Seals each as it is read, and returns the attachments in the order of their sources.
    static func seal<App: ActingApp>(_ sources: [AttachmentSource], in app: App) async throws -> [App.File] {
        try await withThrowingTaskGroup(of: (Int, App.File).self) { pipes in
            var sealed: [Int: App.File] = [:]
            // Pipes are read side by side, since one program may write to several, as tee does.
            for (place, source) in sources.enumerated() where source.stream != nil {
                pipes.addTask { (place, try await source.seal(in: app)) }
            }
            for try await (place, attachment) in pipes { sealed[place] = attachment }
            for (place, source) in sources.enumerated() where source.stream == nil {
                sealed[place] = try await source.seal(in: app)
            }
            return sources.indices.compactMap { sealed[$0] }
        }
    }

    init(path: String) throws {
        if path == "-" {
            contents = .stream(try Self.checkedInput())
            name = "stdin"
        } else if let pipe = try Self.inheritedPipe(at: path) {
            contents = .stream(pipe)
            name = path == "/dev/stdin" ? "stdin" : "pipe"
        } else {
            // Without O_NONBLOCK, opening a FIFO would wait for its writer, and could not be interrupted.
            let opened = try Files.open(path, O_RDONLY | O_NONBLOCK)
            let status = try opened.status()
            guard status.isRegularFile || status.isPipe else { throw Self.refusal(of: path.quoted, status) }
            contents = status.isPipe ? .stream(opened) : .file(path: path)
            name = Path.name(of: path)
        }
    }

    private var stream: Descriptor? {
        guard case .stream(let descriptor) = contents else { return nil }
        return descriptor
    }

    private func seal<App: ActingApp>(in app: App) async throws -> App.File {
        let source: Descriptor =
            switch contents {
            case .file(let path): try Files.openRegularFile(path)
            case .stream(let descriptor): descriptor
            }
        // A meter would write over what the person is typing.
        guard !source.isTerminal else { return try await app.seal(source, named: name, progress: nil) }
        let meter = ProgressMeter(name, total: try source.status().size)
        defer { meter.finish() }
        return try await app.seal(source, named: name, progress: meter.update)
    }

    private static func checkedInput() throws -> Descriptor {
        let input = try Invocation.readableInput()
        let status = try input.status()
        let isEmpty = try Files.status("/dev/null")?.isSameFile(as: status) == true
        guard status.isRegularFile || status.isPipe || input.isTerminal || isEmpty else {
            throw refusal(of: "Standard input", status)
        }
        return input
    }

    /// A copy of the pipe that a path such as /dev/fd/63 stands for. Opening the path would not do: a socket cannot be
    /// opened, and a FIFO whose writer has finished would wait for another.
    private static func inheritedPipe(at path: String) throws -> Descriptor? {
        let listed = descriptorFolders.contains(Path.parent(of: path)) ? Int32(Path.name(of: path)) : nil
        guard let number = path == "/dev/stdin" ? STDIN_FILENO : listed, try Files.status(path)?.isPipe == true else {
            return nil
        }
        let copy = try systemCall("open \(path.quoted)") { fcntl(number, F_DUPFD_CLOEXEC, 0) }
        guard fcntl(copy, F_GETFL) & O_ACCMODE != O_WRONLY else {
            close(copy)
            throw AppKineticsError(
                .invalidPath, "\(path.quoted) is the writing end of a pipe. Name one to read, as <(COMMAND) makes.")
        }
        return Descriptor(copy, name: path.quoted)
    }

    /// Two readers of one pipe would each get a part of it.
    private static func checkAreDistinct(_ streams: [Descriptor]) throws {
        var seen: [FileStatus] = []
        for stream in streams {
            let status = try stream.status()
            guard !seen.contains(where: status.isSameFile) else { throw readTwice(stream) }
            seen.append(status)
        }
    }

    private static func readTwice(_ stream: Descriptor) -> UsageError {
        UsageError(
            "The command would read \(stream.name) twice, and it can be read only once. Give one of the two as a file, or the JSON as an argument."
        )
    }

    private static func refusal(of subject: String, _ status: FileStatus) -> AppKineticsError {
        let fix =
            status.isFolder
            ? "To send a folder, pipe in an archive: tar -c FOLDER | appkinetics call ... --attach -"
            : "A device may never end, so pipe in a part: head -c SIZE DEVICE | appkinetics call ... --attach -"
        return AppKineticsError(.invalidPath, "\(subject) is not a regular file or a pipe.\n\(fix)")
    }
}

extension FileStatus {
    /// Some programs give their children sockets where a shell gives pipes.
    var isPipe: Bool { [S_IFIFO, S_IFSOCK].contains(raw.st_mode & S_IFMT) }
}
