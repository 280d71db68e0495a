import AppKinetics
import Glibc
import KineticsSystem

/// The folder in which a handler leaves the files of its reply.
enum Outbox {
    static func collect(from outbox: String, into files: SecureFiles) async throws -> [Attachment] {
        let names = try await Workers.run { _ in try filesToAttach(in: outbox) }
        try Attachment.checkCount(names.count)
        var attachments: [Attachment] = []
        for name in names { attachments.append(try await files.attachment(importing: "\(outbox)/\(name)")) }
        return attachments
    }

    /// The regular files directly in the outbox, and the links to such files. The tools that a handler runs leave
    /// folders and pipes behind, which must not fail a request that has been carried out.
    private static func filesToAttach(in outbox: String) throws -> [String] {
        let entries = try ignoring(ENOENT) { try Files.list(outbox) } ?? []
        var names: [String] = []
        for name in entries {
            guard let status = try Files.status("\(outbox)/\(name)") else {
                throw AppKineticsError(
                    .fileNotFound,
                    "The handler left the link \(name.quoted) in its outbox, and it leads to nothing. It should link to the file by its full path."
                )
            }
            if status.isRegularFile { names.append(name) }
        }
        // The names are left out, since this line may go to the journal.
        if names.count < entries.count {
            Console.say("Warning: the handler's outbox holds a folder or a special file, which is not sent.")
        }
        return names
    }
}
