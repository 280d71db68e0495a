import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

extension Verb {
    static let appRegister: Verb = Verb(
        name: "app register", summary: "Register an app without activating it, or change its registration.",
        operands: [.optional("MANIFEST")], options: RegistrationOptions.all, command: .optional("HANDLER"),
        details: """
            Without --exec it is a script app, whose requests HANDLER answers. Registering again keeps activation and data:
            omitted options keep their values, and lists are replaced. An empty value empties a list.
            """,
        example: "appkinetics app register --bundle-id com.example.echo --provides com.example.echo -- cat"
    ) { invocation in
        var manifest: Manifest?
        if let path = invocation.arguments.optional(0) {
            guard path == "-" || Files.exists(path) else {
                throw AppKineticsError(
                    .fileNotFound,
                    "There is no manifest \(path.quoted). To register an app without one, use: --bundle-id ID")
            }
            let bytes = try await invocation.readDocument(path)
            let lacksScript =
                invocation.arguments.command == nil
                && invocation.arguments.value("--exec").flatMap(Interpreter.init(at:)) != nil
            guard !lacksScript || DocumentKind(of: bytes) != .unclear else {
                throw UsageError("\(path.quoted) is no manifest. If it is the script, put -- before it.")
            }
            guard DocumentKind(of: bytes) != .appFile else {
                throw UsageError("\(path.quoted) is an app file. Add it with: appkinetics app add \(path.shellWord)")
            }
            manifest = try invocation.manifest(from: bytes, at: path)
        }
        let request = try await RegistrationOptions(invocation: invocation).request(manifest: manifest)
        var app = try await invocation.register(request)
        if app.user == nil, try await activatesWithoutAsking(invocation) {
            // It is activated now and not on its first run, so that it can be discovered and launched.
            try await invocation.acting(through: invocation.authorizer(for: request.bundleID)) { _ in }
            app = try await invocation.app(request.bundleID)
        }
        return Output(json: app.json, text: "Registered \(app.registration.bundleID).")
    }

    private static func activatesWithoutAsking(_ invocation: Invocation) async throws -> Bool {
        let status = try await invocation.ask(FetchStatus())
        return status.development && !status.locked
    }
}

extension Invocation {
    /// Sends the request, and warns of what the user may not have meant.
    func register(_ request: RegisterApp) async throws -> AppSummary {
        let bundleID = request.bundleID
        // An older broker would drop these. Without its arguments a program is a bare interpreter, which any script
        // passes for, and without its sandbox it would run unconfined.
        let isNewToBroker = request.arguments != nil || request.name != nil || request.icon != nil
        if isNewToBroker || request.isSandboxed == true || request.allowances != nil || request.uses != nil {
            _ = try await preview(request)
        }
        let app = try await ask(request)
        if request.topics?.isEmpty == false, app.registration.topics == nil {
            throw AppKineticsError(
                .unsupportedVersion,
                "\(bundleID) is registered without its topics, as the running broker is too old for them. Restart the broker, and register again."
            )
        }
        if request.isWorker == true, app.registration.isWorker != true {
            throw AppKineticsError(
                .unsupportedVersion,
                "\(bundleID) is registered with a handler, as the running broker is too old for workers. Restart the broker, and register again."
            )
        }
        let foreign = app.invalidPermissions.filter { $0.scheme == Permission.localScheme }
        for warning in (request.manifest?.warnings ?? []) + foreign.map(\.foreignWarning) {
            Console.say("Warning: \(warning)")
        }
        if let path = request.program?.executable, request.arguments == nil, Interpreter(locatedAt: path) != nil {
            Console.say(
                "Warning: \(path.quoted) is an interpreter, so any script that it runs can pass for \(bundleID).\nName the script with: appkinetics app register --bundle-id \(bundleID) --exec \(path.shellWord) -- SCRIPT"
            )
        }
        for warning in (try? await sandboxWarnings(for: app.registration)) ?? [] { Console.say("Warning: \(warning)") }
        if app.isEntitledAgain == true {
            let entitlement = app.registration.entitlement
            Console.say(
                "Warning: the entitlement to \(entitlement.id) had been withdrawn, and registering has granted \(entitlement).\nWithdraw it again with: appkinetics entitlement withdraw \(entitlement)"
            )
        }
        return app
    }

    func preview(_ request: RegisterApp) async throws -> AppPreview {
        do {
            return try await ask(PreviewApp(request))
        } catch let error as AppKineticsError where error.code == .unsupportedVersion {
            throw AppKineticsError(
                .unsupportedVersion,
                "Nothing was registered, as the running broker is too old for this. Restart the broker, and try again.")
        }
    }
}
