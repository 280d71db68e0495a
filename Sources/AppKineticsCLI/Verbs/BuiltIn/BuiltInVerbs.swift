import AppKinetics
import KineticsCatalog
import KineticsProtocol
import KineticsServices

extension Verb {
    static let builtInCredentials: Verb = Verb(
        name: "built-in credentials", summary: "Be the app that keeps the shared credentials.",
        details: "The broker runs this.", example: "appkinetics built-in credentials"
    ) { _ in
        try await CredentialService(as: Application.authorize(bundleID: BuiltInApp.credentials.bundleID)).serve()
        return .none
    }

    static let builtInClipboard: Verb = Verb(
        name: "built-in clipboard", summary: "Be the app that holds the secure clipboard.",
        details: "The broker runs this.", example: "appkinetics built-in clipboard"
    ) { invocation in
        let app = try await Application.authorize(bundleID: BuiltInApp.clipboard.bundleID)
        try await ClipboardService(as: app) { try await invocation.ask(ChangeAppPolicy(bundleID: $0)).values }.serve()
        return .none
    }
}

extension Invocation {
    /// Registers and activates a built-in app, unless that has been done. One whose entitlement has been withdrawn stays so.
    func setUp(_ builtIn: BuiltInApp, for user: String? = nil) async throws {
        if let app = try await summary(of: builtIn), !app.isEntitled || (app.user != nil && app.isInstalled) { return }
        let request = try builtIn.request(commandLine: RegisteredProgram.commandLine())
        _ = try await Addition(request, for: user, self).carryOut(by: self)
    }

    /// Nil where it is not registered.
    func summary(of builtIn: BuiltInApp) async throws -> AppSummary? {
        do {
            return try await app(builtIn.bundleID)
        } catch let error as AppKineticsError where error.code == .applicationNotFound {
            return nil
        }
    }
}

extension ActingApp {
    func call(_ builtIn: BuiltInApp, _ method: String, _ params: Value) async throws -> Value {
        try await call(builtIn, method, params, attaching: [])
    }

    func call(_ builtIn: BuiltInApp, _ method: String, _ params: Value, attaching files: [File])
        async throws -> Value
    {
        // An attachment may have any size.
        let request = OutgoingRequest(
            address: builtIn.bundleID, service: builtIn.bundleID, version: "1", method: method, params: params,
            attachments: files, foreground: .noPreference, timeout: files.isEmpty ? Limits.call : nil)
        return try await call(request, onProgress: nil).params
    }
}
