import AppKinetics
import KineticsContainer
import KineticsProtocol
import KineticsSystem

extension Verb {
    static let filesList: Verb = Verb(
        name: "files ls", summary: "List an app's secure files.", operands: [.optional("PATH")],
        options: [.actAs, .background],
        details: "It lists everything below PATH, or in the whole container.",
        example: "appkinetics files --as com.example.notes ls"
    ) { invocation in
        let start = try SecurePath(invocation.arguments.optional(0) ?? "").description
        let items = try await invocation.actingByAnyRoute(noting: NoteFileUse(.read, by: "files ls")) {
            try await walk(start, in: $0)
        }
        let rows = items.map { path, item in
            let modified = item.modified.prefix(19) + "Z"
            return item.isFolder ? ["-", String(modified), path + "/"] : [String(item.size), String(modified), path]
        }
        let entries = items.map { path, item -> Value in
            [
                "path": .string(path), "name": .string(item.name), "folder": .bool(item.isFolder),
                "size": .integer(Int64(item.size)), "modified": .string(item.modified),
            ]
        }
        return Output(
            json: .array(entries),
            text: rows.isEmpty ? nil : Table.render([["SIZE", "MODIFIED", "PATH"]] + rows))
    }

    static let filesPut: Verb = Verb(
        name: "files put", summary: "Seal a file into an app's container.",
        operands: [Operand("FILE"), .optional("PATH")], options: [.actAs, .background],
        details:
            "PATH is the file's own name by default, and may be a folder. A file that is there is replaced. For FILE give - to read standard input.",
        isDestructive: true, example: "appkinetics files --as com.example.notes put plan.md drafts/plan.md"
    ) { invocation in
        let file = invocation.arguments[0]
        let given = invocation.arguments.optional(1)
        guard file != "-" || given != nil else { throw UsageError("Standard input has no name, so PATH is needed.") }
        let source = file == "-" ? try Invocation.readableInput() : try Files.openRegularFile(file)
        return try await invocation.actingByAnyRoute(noting: NoteFileUse(.change, by: "files put")) { app in
            var path = given ?? ""
            if file != "-", try await app.entry(at: path)?.isFolder ?? path.hasSuffix("/") {
                path += "/" + Path.name(of: file)
            }
            let meter = ProgressMeter(Path.name(of: path), total: try source.status().size)
            defer { meter.finish() }
            try await app.importFile(
                source, to: path, progress: meter.update, checkInterruption: invocation.interruption.check)
            return Output(json: ["path": .string(try SecurePath(path).description)], text: nil)
        }
    }

    static let filesGet: Verb = Verb(
        name: "files get", summary: "Write a secure file out in the clear.",
        operands: [Operand("PATH"), .optional("FILE")],
        options: [.actAs, .background, Option("--force", help: "Replace FILE if it exists.").destructive],
        details: "Without FILE, or with -, it goes to standard output. FILE may be a folder.",
        example: "appkinetics files --as com.example.notes get drafts/plan.md plan.md"
    ) { invocation in
        try await invocation.actingByAnyRoute(noting: NoteFileUse(.read, by: "files get")) { app in
            try await get(invocation.arguments, from: app)
        }
    }

    static let filesRemove: Verb = Verb(
        name: "files rm", summary: "Remove a secure file or folder.", operands: [Operand("PATH")],
        options: [.actAs, .background, Option("--recursive", help: "Remove a folder that is not empty.").destructive],
        isDestructive: true, example: "appkinetics files --as com.example.notes rm drafts/plan.md"
    ) { invocation in
        let path = invocation.arguments[0]
        try await invocation.actingByAnyRoute(noting: NoteFileUse(.change, by: "files rm")) { app in
            if !invocation.arguments.has("--recursive"), try await app.entry(at: path)?.isFolder == true,
                try await !app.list(path).entries.isEmpty
            {
                throw AppKineticsError(
                    .folderNotEmpty, "The folder \(path.quoted) is not empty. To remove all in it, add --recursive.")
            }
            try await app.remove(path)
        }
        return Output(json: ["path": .string(path)], text: nil)
    }

    private static func get(_ arguments: Arguments, from app: some ActingApp) async throws -> Output {
        let attachment = try await app.file(at: arguments[0])
        guard let file = arguments.optional(1), file != "-" else {
            try await Workers.run { check in try app.writePlain(attachment, to: .standardOutput) { _ in try check() } }
            return .none
        }
        let path = try Files.status(file)?.isFolder == true ? "\(file)/\(attachment.name)" : file
        try await export(attachment, from: app, to: path, replacing: arguments.has("--force"))
        return Output(json: ["file": .string(path), "size": .integer(Int64(attachment.size))], text: nil)
    }

    private static func walk(_ path: String, in app: any ActingApp) async throws -> [(String, FileEntry)] {
        if let item = try await app.entry(at: path), !item.isFolder { return [(path, item)] }
        var found: [(String, FileEntry)] = []
        let listing = try await app.list(path)
        for stray in listing.strays {
            Console.say("Warning: \(stray.quoted) is not one of the app's files. Move it out of the container.")
        }
        for item in listing.entries {
            let child = path.isEmpty ? item.name : "\(path)/\(item.name)"
            found.append((child, item))
            if item.isFolder { found += try await walk(child, in: app) }
        }
        return found
    }

    /// A file that is replaced stays whole until its successor has been read to the end.
    private static func export<Writer: PlainWriter>(
        _ attachment: Writer.File, from files: Writer, to path: String, replacing: Bool
    )
        async throws
    {
        let existing = try Files.status(path)
        guard existing == nil || (replacing && existing?.isRegularFile == true) else {
            throw AppKineticsError(
                .fileExists,
                "\(path.quoted) already exists. Choose another name, or add --force to replace a regular file.")
        }
        let meter = ProgressMeter(attachment.name, total: attachment.size)
        defer { meter.finish() }
        try await Workers.run { checkCancellation in
            try files.writePlain(attachment, to: path, replacing: replacing) { done in
                meter.update(done)
                try checkCancellation()
            }
        }
    }
}
