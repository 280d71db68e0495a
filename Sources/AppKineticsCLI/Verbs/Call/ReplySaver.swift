import AppKinetics
import KineticsSystem

/// Writes out the files of a reply, or of a stream's items.
final class ReplySaver<Writer: PlainWriter>: Sendable {
    let listsFiles: Bool
    private let files: Writer
    private let folder: String?
    private let nextNumbers: Guarded<[String: Int]> = Guarded([:])
    private let hasWarned: Guarded<Bool> = Guarded(false)

    /// Without a folder the files are dropped, with one warning.
    init(files: Writer, folder: String?, listsFiles: Bool) {
        self.files = files
        self.folder = folder
        self.listsFiles = listsFiles
    }

    /// Returns what to print for the reply.
    func save(_ reply: Received<Writer.File>) async throws -> Value {
        do {
            let saved = try await save(reply.attachments)
            return listsFiles ? ["params": reply.params, "files": .array(saved)] : reply.params
        } catch {
            throw AppKineticsError(wrapping: error).delivered(.yes)
        }
    }

    /// Returns the name that each file came with, and the path that it got.
    private func save(_ attachments: [Writer.File]) async throws -> [Value] {
        guard !attachments.isEmpty else { return [] }
        guard let folder else {
            let amount = attachments.count == 1 ? "a file" : "\(attachments.count) files"
            let isFirst = hasWarned.withLock { !exchange(&$0, with: true) }
            if isFirst { Console.say("The reply has \(amount). To keep such files, add: --save DIR") }
            return []
        }
        try Files.makeFolder(folder)
        var saved: [Value] = []
        for attachment in attachments {
            let path = try await write(attachment, into: folder)
            if Descriptor.standardError.isTerminal { Console.say("Saved \(path.quoted).") }
            saved.append(["name": .string(attachment.name), "path": .string(path)])
        }
        return saved
    }

    private func write(_ attachment: Writer.File, into folder: String) async throws -> String {
        let meter = ProgressMeter(attachment.name, total: attachment.size)
        defer { meter.finish() }
        return try await Workers.run { [files, nextNumbers] checkCancellation in
            try nextNumbers.withLock { numbers in
                try files.writePlain(attachment, into: folder, nextNumbers: &numbers) { done in
                    meter.update(done)
                    try checkCancellation()
                }
            }
        }
    }
}
