import KineticsCatalog
import KineticsModel
import KineticsSystem

extension Verb {
    static let appDesktopEntry: Verb = Verb(
        name: "app desktop-entry", summary: "Let xdg-open and browsers deliver an app's URL schemes.",
        operands: [Operand("BUNDLE")],
        options: [Option("--remove", help: "Remove the entry.").destructive],
        details: "Such URLs can come from any web page, and reach the app with itself as their sender.",
        example: "appkinetics app desktop-entry com.example.notes"
    ) { invocation in
        let bundleID = invocation.arguments[0]
        try Identifier.checkBundleID(bundleID)
        let entry = try DesktopEntry(bundleID: bundleID)
        var types: [String] = []
        if invocation.arguments.has("--remove") {
            try entry.remove()
        } else {
            let registration = try await invocation.app(bundleID).registration
            try entry.write(for: registration, home: invocation.home)
            types = DesktopEntry.types(of: registration)
        }
        // Neither tool is on every desktop, and the entry alone is often enough.
        var commands = [["update-desktop-database", entry.folder]]
        if !types.isEmpty { commands.append(["xdg-mime", "default", Path.name(of: entry.path)] + types) }
        for words in commands {
            if let program = Path.program(named: words[0]) {
                _ = try? await Command([program] + words.dropFirst()).run(on: invocation.loop, outputLimit: 1 << 16)
            }
        }
        return Output(
            json: ["file": .string(entry.path), "mimeTypes": .strings(types)],
            text: "\(types.isEmpty ? "Removed" : "Wrote") \(entry.path.quoted).")
    }
}
