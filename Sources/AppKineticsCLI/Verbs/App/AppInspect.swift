import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

extension Option {
    static let bundleID: Option = Option(
        "--bundle-id", value: "ID", help: "The app's address, where no manifest gives it.")
    static let set: Option = Option("--set", value: "NAME=VALUE", help: "A value for $(NAME) in the manifest.")
        .repeating
}

extension Verb {
    static let appInspect: Verb = Verb(
        name: "app inspect", summary: "Read an Info.plist or an Android settings.json, without a broker.",
        operands: [Operand("MANIFEST")],
        options: [.bundleID, .set],
        example: "appkinetics app inspect Info.plist --bundle-id com.example.notes --set PRODUCT_NAME=Notes"
    ) { invocation in
        let manifest = try await invocation.manifest(at: invocation.arguments[0])
        let rows = [
            ["Bundle ID:", manifest.bundleID], ["Name:", manifest.name ?? "-"],
            ["Entitlement ID:", manifest.entitlement.id],
            ["Entitlement version:", manifest.entitlement.version.description],
            ["URL schemes:", manifest.urlSchemes.cell],
        ]
        return Output(
            json: [
                "bundleID": .string(manifest.bundleID), "name": .optional(manifest.name),
                "entitlementID": .string(manifest.entitlement.id),
                "entitlementVersion": .string(manifest.entitlement.version.description),
                "urlSchemes": .strings(manifest.urlSchemes), "warnings": .strings(manifest.warnings),
            ], text: Table.render(rows + manifest.warnings.map { ["Warning:", $0] }))
    }
}

extension Invocation {
    func manifest(at path: String) async throws -> Manifest {
        var variables: [String: String] = [:]
        for setting in arguments.all(Option.set.name) ?? [] {
            let parts = setting.fields(separatedBy: "=", keepingEmpty: true)
            guard parts.count > 1, !parts[0].trimmed.isEmpty else {
                throw UsageError("--set needs NAME=VALUE, not \(setting.quoted).")
            }
            variables[parts[0].trimmed] = parts.dropFirst().joined(separator: "=")
        }
        try arguments.value(Option.bundleID.name).map(Identifier.checkBundleID)
        return try Manifest(
            await readDocument(path), source: path.quoted, bundleID: arguments.value(Option.bundleID.name),
            variables: variables)
    }
}
