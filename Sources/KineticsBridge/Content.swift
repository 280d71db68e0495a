import AppKinetics
import FoundationEssentials
import KineticsCatalog

/// The parameters and attachments that a client gives for a request, a reply or an item.
package struct Content: Sendable {
    enum Source: Sendable {
        case held(Attachment)
        case secureFile(path: String)
        case plainFile(path: String)
        case bytes(Data)
    }

    package static let keys: [String] = ["params", "attachments", "foreground", "activationToken"]

    package var params: Value
    package let foreground: Foreground
    fileprivate let sources: [(source: Source, name: String?)]
    fileprivate let files: SecureFiles

    package var hasAttachments: Bool { !sources.isEmpty }

    func attachments() async throws -> [Attachment] {
        var attachments: [Attachment] = []
        for (source, name) in sources {
            let attachment = try await open(source, named: name)
            attachments.append(try name.map(attachment.renamed) ?? attachment)
        }
        return attachments
    }

    private func open(_ source: Source, named name: String?) async throws -> Attachment {
        switch source {
        case .held(let attachment): attachment
        case .secureFile(let path): try await files.attachment(at: path)
        case .plainFile(let path): try await files.attachment(importing: path)
        case .bytes(let data): try await files.attachment(named: name ?? "", contents: data)
        }
    }
}

package struct ContentReader: Sendable {
    private static let sourceKeys: [String] = ["handle", "file", "path", "data"]

    private let handles: Handles
    private let files: SecureFiles
    private let isOutsider: Bool
    private let opensPaths: Bool

    init(_ handles: Handles, _ files: SecureFiles, isOutsider: Bool, opensPaths: Bool) {
        self.handles = handles
        self.files = files
        self.isOutsider = isOutsider
        self.opensPaths = opensPaths
    }

    /// An argument that names an ordinary file.
    func plainPath(_ key: String, in fields: Fields) throws -> String {
        guard opensPaths else {
            throw AppKineticsError(
                .notAllowed,
                "The app's serve opens no ordinary file for a command or a sandboxed worker. Pass the bytes as data, or use: appkinetics files"
            )
        }
        return try fields.text(key)
    }

    package func content(ofParams params: Value) -> Content {
        Content(params: params, foreground: .noPreference, sources: [], files: files)
    }

    /// A null answer is an empty reply to a call, and no reply to a send.
    package func content(ofAnswer result: Value) throws -> Content? {
        guard result != .null else { return nil }
        do {
            return try content(of: Fields(result, at: "result", known: Content.keys))
        } catch let error as AppKineticsError where error.code == .invalidArgument {
            throw AppKineticsError(
                .general, #"The provider's answer is malformed. \#(error.message) A result looks like: {"params": 7}"#)
        }
    }

    package func content(of fields: Fields) throws -> Content {
        // A received attachment can be given back as it was shown, with its size.
        let entries = try fields.objects("attachments", known: Self.sourceKeys + ["name", "size"])
        try Attachment.checkCount(entries.count)
        return Content(
            params: fields["params"] ?? .null, foreground: try fields.foreground(),
            sources: try entries.map { (try source(of: $0), try $0.string("name")) }, files: files)
    }

    private func source(of entry: Fields) throws -> Content.Source {
        switch Self.sourceKeys.filter({ entry[$0] != nil }) {
        case ["handle"]: return .held(try handles.find(Attachment.self, called: "an attachment", in: entry))
        case ["file"]: return .secureFile(path: try entry.text("file"))
        case ["path"]: return .plainFile(path: try plainPath("path", in: entry))
        case ["data"]:
            _ = try entry.text("name")
            if isOutsider { try files.checkMayImport() }
            return .bytes(try entry.data("data"))
        default: throw Fields.problem(entry.path, #"must have one of "handle", "file", "path" and "data"."#)
        }
    }
}
