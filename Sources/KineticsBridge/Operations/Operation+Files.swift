import AppKinetics
import FoundationEssentials
import KineticsCatalog
import KineticsProtocol
import KineticsSystem

/// Secure files, open ones, and received attachments.
extension Operation {
    static let files: [Operation] = wholeFiles + openFiles + attachments

    private static let wholeFiles: [Operation] = [
        Operation("files.read", ["path"], flow: .outward, use: .read) { input in
            let path = try input.fields.text("path")
            return { [files = input.app.files] in try await readAll(of: files.attachment(at: path), from: 0) }
        },
        Operation("files.write", ["path", "data"], flow: .inward, use: .change) { input in
            let path = try input.fields.text("path")
            let data = try input.fields.data("data")
            return doing { [files = input.app.files] in try await files.write(data, to: path) }
        },
        Operation("files.list", ["path"], use: .read) { input in
            let path = try input.fields.string("path") ?? ""
            return { [files = input.app.files] in .array(try await files.list(path).map(describe)) }
        },
        Operation("files.item", ["path"], use: .read) { input in
            let path = try input.fields.text("path")
            return { [files = input.app.files] in try await files.item(at: path).map(describe) ?? .null }
        },
        Operation("files.makeFolder", ["path"], use: .change) { input in
            let path = try input.fields.text("path")
            return doing { [files = input.app.files] in try await files.makeFolder(path) }
        },
        Operation("files.move", ["path", "to", "replacing"], use: .change) { input in
            let path = try input.fields.text("path")
            let target = try input.fields.text("to")
            let replacing = try input.fields.bool("replacing") ?? false
            return doing { [files = input.app.files] in try await files.move(path, to: target, replacing: replacing) }
        },
        Operation("files.copy", ["path", "to"], use: .change) { input in
            let path = try input.fields.text("path")
            let target = try input.fields.text("to")
            return doing { [files = input.app.files] in try await files.copy(path, to: target) }
        },
        Operation("files.remove", ["path"], use: .change) { input in
            let path = try input.fields.text("path")
            return doing { [files = input.app.files] in try await files.remove(path) }
        },
        Operation("files.import", ["from", "path"], use: .change) { input in
            let source = try input.bridge.contents.plainPath("from", in: input.fields)
            let path = try input.fields.text("path")
            return doing { [files = input.app.files] in try await files.importFile(source, to: path) }
        },
        Operation("files.attachment", ["path"], use: .read) { input in
            let path = try input.fields.text("path")
            try input.handles.checkRoom()
            return { [files = input.app.files, handles = input.handles] in
                handles.describe(try await files.attachment(at: path))
            }
        },
    ]

    private static let openFiles: [Operation] = [
        Operation("files.open", ["path", "mode"]) { input in
            let path = try input.fields.text("path")
            let modes: [Value: SecureFileHandle.Mode] = [
                "reading": .reading, "updating": .updating, "appending": .appending,
            ]
            let mode = try input.fields.optional("mode", #""reading", "updating" or "appending""#) { modes[$0] }
            try input.handles.checkRoom()
            return { [files = input.app.files, handles = input.handles] in
                ["handle": handles.add(OpenFile(try await files.open(path, for: mode ?? .reading)))]
            }
        },
        Operation("file.read", ["handle", "offset", "count"], flow: .outward, use: .read) { input in
            let count = try input.fields.count("count", in: 0...Limits.parameterBytes) ?? Limits.parameterBytes
            return try onFile(input) { .bytes(try await $0.read(upTo: count)) }
        },
        Operation("file.write", ["handle", "offset", "data"], flow: .inward, use: .change) { input in
            let data = try input.fields.data("data")
            return try onFile(input) { file in
                try await file.write(data)
                return .null
            }
        },
        Operation("file.truncate", ["handle", "size"], use: .change) { input in
            let size = try input.fields.requiredNumber("size")
            return try onFile(input) { file in
                try await file.truncate(to: size)
                return .null
            }
        },
        Operation("file.sync", ["handle"]) { input in
            try onFile(input) { file in
                try await file.sync()
                return .null
            }
        },
        Operation("file.size", ["handle"]) { input in try onFile(input) { .integer(Int64(try await $0.size())) } },
    ]

    private static let attachments: [Operation] = [
        Operation("attachment.read", ["handle", "offset", "count"], flow: .outward) { input in
            let attachment = try attachment(in: input)
            let offset = try input.fields.number("offset") ?? 0
            guard let count = try input.fields.count("count", in: 0...Limits.parameterBytes) else {
                return { try await readAll(of: attachment, from: offset) }
            }
            return { .bytes(try await attachment.read(at: offset, count: count)) }
        },
        Operation("attachment.keep", ["handle", "path"], use: .change) { input in
            let attachment = try attachment(in: input)
            let path = try input.fields.text("path")
            return doing { [files = input.app.files] in try await files.keep(attachment, at: path) }
        },
        Operation("attachment.export", ["handle", "to"]) { input in
            let attachment = try attachment(in: input)
            let target = try input.bridge.contents.plainPath("to", in: input.fields)
            return doing { [files = input.app.files] in try await files.export(attachment, to: target) }
        },
    ]

    /// Its operations take turns, so that none moves the offset under another.
    private struct OpenFile: Sendable {
        let file: SecureFileHandle
        let turnstile: Turnstile = Turnstile()

        init(_ file: SecureFileHandle) { self.file = file }
    }

    private static func onFile(_ input: Input, _ body: @escaping @Sendable (SecureFileHandle) async throws -> Value)
        throws -> Bridge.Work
    {
        let open = try input.handles.find(OpenFile.self, called: "an open file", in: input.fields)
        let offset = try input.fields.number("offset")
        return {
            try await open.turnstile.pass {
                if let offset { try open.file.seek(to: offset) }
                return try await body(open.file)
            }
        }
    }

    private static func attachment(in input: Input) throws -> Attachment {
        try input.handles.find(Attachment.self, called: "an attachment", in: input.fields)
    }

    private static func readAll(of attachment: Attachment, from offset: Int) async throws -> Value {
        guard attachment.size - offset <= Limits.parameterBytes else {
            throw AppKineticsError(
                .limitExceeded,
                "\(attachment.name.quoted) is over \(Limits.parameterBytes.byteSize). Read it in parts, with attachment.read and a count."
            )
        }
        return .bytes(try await attachment.read(at: offset, count: Limits.parameterBytes))
    }

    private static func describe(_ item: SecureFiles.Item) -> Value {
        [
            "name": .string(item.name), "folder": .bool(item.isFolder), "size": .integer(Int64(item.size)),
            "modified": .string(ISO8601.string(from: item.modified)),
        ]
    }
}
