import KineticsCatalog
import KineticsModel
import KineticsSystem

extension Verb {
    static let appDesktopEntry: Verb = Verb(
        name: "app desktop-entry", summary: "Let xdg-open and browsers deliver an app's URL schemes.",
        operands: [Operand("BUNDLE")],
        options: [Option("--remove", help: "Remove the entry.")],
        details: "Such URLs can come from any web page, and reach the app with itself as their sender.",
        example: "appkinetics app desktop-entry com.example.notes"
    ) { invocation in
        let bundleID = invocation.arguments[0]
        try Identifier.checkBundleID(bundleID)
        let folder = Path.parent(of: try Home.real().data) + "/applications"
        let path = "\(folder)/appkinetics-\(bundleID.prefix(230)).desktop"
        var types: [String] = []
        if invocation.arguments.has("--remove") {
            try Files.remove(path)
        } else {
            let entry = try DesktopEntry(for: await invocation.app(bundleID).registration, home: invocation.home)
            try Files.makeFolder(folder, mode: 0o755)
            try Files.replace(path, with: entry.text.nativeBytes, mode: 0o644)
            types = entry.types
        }
        // Neither tool is on every desktop, and the entry alone is often enough.
        for words in [["update-desktop-database", folder]]
            + (types.isEmpty ? [] : [["xdg-mime", "default", Path.name(of: path)] + types])
        {
            if let program = Path.program(named: words[0]) {
                _ = try? await Command([program] + words.dropFirst()).run(on: invocation.loop, outputLimit: 1 << 16)
            }
        }
        return Output(
            json: ["file": .string(path), "mimeTypes": .strings(types)],
            text: "\(types.isEmpty ? "Removed" : "Wrote") \(path.quoted).")
    }
}

/// A file as the Desktop Entry Specification has it.
private struct DesktopEntry {
    let types: [String]
    let text: String

    init(for app: AppRegistration, home: Home) throws {
        types = app.urlSchemes.filter { !URLScheme.isShared($0) }.map { "x-scheme-handler/" + $0.lowercased() }
        guard !types.isEmpty else {
            throw AppKineticsError(
                .invalidArgument,
                "\(app.bundleID) has no URL scheme.\nGive it one with: appkinetics app register --bundle-id \(app.bundleID) --scheme NAME"
            )
        }
        let words =
            (home.root.map { ["env", "APPKINETICS_HOME=\($0)"] } ?? []) + [
                ProcessID.ownExecutable ?? "appkinetics", "open", "--as", app.bundleID, "--",
            ]
        let fields = [
            ("Type", "Application"), ("Name", (app.name ?? app.bundleID).printable),
            ("Exec", words.map(Self.argument).joined(separator: " ") + " %u"),
            ("MimeType", types.map { $0 + ";" }.joined()), ("NoDisplay", "true"), ("StartupNotify", "true"),
        ]
        text =
            "[Desktop Entry]\n"
            + fields.map { "\($0)=\(Self.escape($1, ["\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"]))\n" }
            .joined()
    }

    /// Quoted only where it has to be, since xdg-open's own parser knows no quotes.
    private static func argument(_ word: String) -> String {
        let escaped = escape(word, ["%": "%%", "\"": "\\\"", "`": "\\`", "$": "\\$", "\\": "\\\\"])
        return word.shellWord == word ? escaped : "\"\(escaped)\""
    }

    private static func escape(_ text: String, _ replacements: [Unicode.Scalar: String]) -> String {
        text.unicodeScalars.map { replacements[$0] ?? String($0) }.joined()
    }
}
