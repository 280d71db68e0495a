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
        name: "app inspect", summary: "Read an app file, an Info.plist or an Android settings.json, without a broker.",
        operands: [Operand("FILE")],
        options: [.bundleID, .set],
        example: "appkinetics app inspect Info.plist --bundle-id com.example.notes --set PRODUCT_NAME=Notes"
    ) { invocation in
        let path = invocation.arguments[0]
        let bytes = try await invocation.readDocument(path)
        if [.appFile, .definition].contains(DocumentKind(of: bytes)) {
            return try inspect(invocation.appFile(from: bytes, at: path))
        }
        let manifest = try invocation.manifest(from: bytes, at: path)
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

    private static func inspect(_ file: AppDescription) throws -> Output {
        var request = RegisterApp(bundleID: file.bundleID)
        request.file = file
        let app = try request.applied(to: nil)
        return Output(json: .dictionary(app.fields.merging(["warnings": []]) { $1 }), text: Table.render(app.rows))
    }
}

extension Invocation {
    /// The paths in a file that comes through a pipe start at the current folder.
    func appFile(from bytes: [UInt8], at path: String) throws -> AppDescription {
        let isFile = try path != "-" && Files.status(path)?.isRegularFile == true
        let folder = try isFile ? Path.parent(of: Path.resolved(path)) : Path.resolved(".")
        let app = try AppFile.read(bytes, source: path.quoted, in: folder).app
        if let fault = app.program?.path.flatMap(Script.fault(at:)) { Console.say("Warning: \(fault)") }
        return app
    }

    func manifest(from bytes: [UInt8], at path: String) throws -> Manifest {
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
            bytes, source: path.quoted, bundleID: arguments.value(Option.bundleID.name),
            variables: variables)
    }
}
