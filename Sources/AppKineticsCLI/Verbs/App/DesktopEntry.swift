import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The file, as the Desktop Entry Specification has it, through which a desktop delivers one app's URLs.
///
/// xdg-open splits the command at spaces and knows no quotes or escapes. A command that would need any is therefore
/// put in a shell script beside the entry.
struct DesktopEntry {
    private static let valueEscapes: [Unicode.Scalar: String] = ["\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"]
    private static let argumentEscapes: [Unicode.Scalar: String] = [
        "%": "%%", "\"": "\\\"", "`": "\\`", "$": "\\$", "\\": "\\\\",
    ]

    let folder: String
    let path: String
    private let scriptPath: String

    init(bundleID: String) throws {
        folder = Path.parent(of: try Home.real().data) + "/applications"
        let stem = "\(folder)/appkinetics-\(bundleID.prefix(230))"
        path = stem + ".desktop"
        scriptPath = stem + ".sh"
    }

    static func types(of app: AppRegistration) -> [String] {
        app.urlSchemes.filter { !URLScheme.isShared($0) }.map { "x-scheme-handler/" + $0.lowercased() }
    }

    func write(for app: AppRegistration, home: Home) throws {
        let types = Self.types(of: app)
        guard !types.isEmpty else {
            throw AppKineticsError(
                .invalidArgument,
                "\(app.bundleID) has no URL scheme.\nGive it one with: appkinetics app register --bundle-id \(app.bundleID) --scheme NAME"
            )
        }
        let program = ProcessID.ownExecutable.map(Path.preferringLink) ?? "appkinetics"
        let command = [program, "open", "--as", app.bundleID, "--"]
        var words = (home.root.map { ["env", "APPKINETICS_HOME=\($0)"] } ?? []) + command
        // env would take a program with "=" in its path for one more variable.
        let needsScript = program.contains("=") || words.contains { Self.argument($0) != $0 }
        try Files.makeFolder(folder, mode: 0o755)
        if needsScript {
            let setting = home.root.map { "export APPKINETICS_HOME=\($0.shellWord)\n" } ?? ""
            let script = "\(setting)exec \(command.map(\.shellWord).joined(separator: " ")) \"$@\"\n"
            try Files.replace(scriptPath, with: script.nativeBytes, mode: 0o644)
            words = ["/bin/sh", scriptPath]
        }
        let fields =
            [
                ("Type", "Application"), ("Name", (app.name ?? app.bundleID).printable), ("TryExec", program),
                ("Exec", words.map(Self.argument).joined(separator: " ") + " %u"),
                ("MimeType", types.map { $0 + ";" }.joined()), ("NoDisplay", "true"), ("StartupNotify", "true"),
            ] + (app.icon.map { [("Icon", $0)] } ?? [])
        let lines = ["[Desktop Entry]\n"] + fields.map { "\($0)=\(Self.escape($1, Self.valueEscapes))\n" }
        try Files.replace(path, with: lines.joined().nativeBytes, mode: 0o644)
        if !needsScript { try Files.remove(scriptPath) }
    }

    func remove() throws {
        try Files.remove(path)
        try Files.remove(scriptPath)
    }

    /// The end of a sentence that says why the entry would not deliver the app's URLs. Nil where it would, or where
    /// there is no entry.
    func fault(for app: AppRegistration) -> String? {
        guard let bytes = try? Files.read(path, limit: Limits.documentBytes) else { return nil }
        let lines = String(native: bytes).fields(separatedBy: "\n")
        func value(_ key: String) -> String {
            lines.first { $0.hasPrefix(key + "=") }.map { String($0.dropFirst(key.count + 1)) } ?? ""
        }
        let words = value("Exec").fields(separatedBy: " ")
        // Entries of release 0.1.0 name the program only in their command, just before the verb.
        let program =
            value("TryExec").isEmpty
            ? words.prefix { $0 != "open" }.last ?? "" : value("TryExec").replacing("\\\\", with: "\\")
        if value("TryExec").isEmpty, value("Exec").contains("\"") { return "has quotes that xdg-open cannot read" }
        if Path.program(named: program) == nil { return "runs \(program.quoted), which is gone" }
        if words.contains(scriptPath), !Files.exists(scriptPath) { return "runs \(scriptPath.quoted), which is gone" }
        let listed = value("MimeType").fields(separatedBy: ";")
        return Set(listed) == Set(Self.types(of: app)) ? nil : "lists other URL schemes than the app has"
    }

    private static func argument(_ word: String) -> String {
        let escaped = escape(word, argumentEscapes)
        return word.shellWord == word ? escaped : "\"\(escaped)\""
    }

    private static func escape(_ text: String, _ replacements: [Unicode.Scalar: String]) -> String {
        text.unicodeScalars.map { replacements[$0] ?? String($0) }.joined()
    }
}
