import AppKinetics
import Glibc
import KineticsSystem

/// The folder in which a handler leaves the files of its reply.
struct Outbox: Sendable {
    let path: String
    /// Whether this process can reach files that the handler cannot, and so must follow none of its links.
    let isSandboxed: Bool

    func collect(into files: SecureFiles) async throws -> [Attachment] {
        guard let folder = try await Workers.run({ _ in try openFolder() }) else { return [] }
        let names = try await Workers.run { _ in try filesToAttach(in: folder) }
        try Attachment.checkCount(names.count)
        var attachments: [Attachment] = []
        var budget = CopyBudget()
        for name in names {
            let file = try await Workers.run { _ in
                isSandboxed ? try Files.openEntry(name, in: folder) : try Files.openRegularFile(name, in: folder)
            }
            let status = try file.status()
            guard !isSandboxed || (status.isRegularFile && budget.admits(status)) else {
                throw AppKineticsError(
                    .limitExceeded,
                    "The file \(name.quoted) in the handler's outbox is far longer than what was written to it. It should have no holes."
                )
            }
            attachments.append(try await files.attachment(sealing: file, named: name))
        }
        return attachments
    }

    /// Nil where the handler has removed it.
    private func openFolder() throws -> Descriptor? {
        guard isSandboxed else { return try ignoring(ENOENT) { try Files.openFolder(path) } }
        if try Files.status(path, followLinks: false)?.isLink == true { throw Self.refusal(ofLink: "in place of") }
        return try ignoring(ENOENT) { try Files.openEntry(path, O_RDONLY | O_DIRECTORY) }
    }

    /// The regular files directly in the outbox, and the links to such files. The tools that a handler runs leave
    /// folders and pipes behind, which must not fail a request that has been carried out.
    private func filesToAttach(in folder: Descriptor) throws -> [String] {
        let entries = try Files.list(".", in: folder)
        var names: [String] = []
        for name in entries {
            guard let status = try Files.status(name, in: folder, followLinks: !isSandboxed) else {
                throw AppKineticsError(
                    .fileNotFound,
                    "The handler left the link \(name.quoted) in its outbox, and it leads to nothing. It should link to the file by its full path."
                )
            }
            if status.isLink { throw Self.refusal(ofLink: "\(name.quoted) in") }
            if status.isRegularFile { names.append(name) }
        }
        // The names are left out, since this line may go to the journal.
        if names.count < entries.count {
            Console.say("Warning: the handler's outbox holds a folder or a special file, which is not sent.")
        }
        return names
    }

    private static func refusal(ofLink place: String) -> AppKineticsError {
        AppKineticsError(
            .notAllowed,
            "The handler left a link \(place) its outbox, and those of a sandboxed app are not followed. It should copy or move its files there."
        )
    }
}
