import KineticsModel
import KineticsProtocol

extension Verb {
    static let permissionSign: Verb = Verb(
        name: "permission sign", summary: "Sign a permission for Bypass Unlock or Background Authorize.",
        operands: [Operand("BUNDLE"), Operand("bypass-unlock|background-authorize")],
        options: [Option("--embed", help: "Add it to the app's registration too, as an app without a manifest needs.")],
        details:
            "It prints an entry for GDPermissions in an Info.plist, or with --json for a settings.json. The entry is good for this home only.",
        example: "appkinetics permission sign com.example.sync background-authorize --embed"
    ) { invocation in
        let kinds: [String: Permission.Kind] = [
            "bypass-unlock": .bypassUnlock, "background-authorize": .backgroundAuthorize,
        ]
        guard let kind = kinds[invocation.arguments[1]] else {
            throw UsageError("The permission must be bypass-unlock or background-authorize.")
        }
        let entry = try await invocation.ask(
            SignPermission(bundleID: invocation.arguments[0], kind: kind, embeds: invocation.arguments.has("--embed"))
        ).entry
        return Output(json: entry, text: propertyList(entry, margin: ""))
    }

    /// An entry holds only IDs and hexadecimal, so nothing in it needs escaping.
    private static func propertyList(_ value: Value, margin: String) -> String {
        guard let entries = value.dictionary else { return "\(margin)<string>\(value.string ?? "")</string>" }
        let lines = entries.sorted { $0.key < $1.key }.map {
            "\(margin)    <key>\($0.key)</key>\n\(propertyList($0.value, margin: margin + "    "))"
        }
        return "\(margin)<dict>\n\(lines.joined(separator: "\n"))\n\(margin)</dict>"
    }
}
