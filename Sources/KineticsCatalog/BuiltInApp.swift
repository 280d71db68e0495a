import KineticsModel
import KineticsProtocol
import KineticsSystem

/// An app that comes with AppKinetics, and that is registered when it is first needed. To the broker it is like any other.
package enum BuiltInApp: String, CaseIterable, Sendable {
    case credentials, clipboard
    /// It stands for the programs that load the PKCS #11 module and are no apps themselves.
    case pkcs11

    package init?(bundleID: String) {
        guard let app = Self.allCases.first(where: { $0.bundleID == bundleID }) else { return nil }
        self = app
    }

    /// It is the ID of its service too.
    package var bundleID: String { "org.appkinetics.\(rawValue)" }

    /// Whether it keeps secrets of other apps', so that no command may act as it.
    package var isService: Bool { self != .pkcs11 }

    package var notSetUp: AppKineticsError {
        let fix = self == .clipboard ? "app add --bundle-id \(bundleID)" : "credential import FILE"
        return AppKineticsError(
            .applicationNotFound, "\(bundleID) has not been set up.\nDo that with: appkinetics \(fix)")
    }

    package func request(commandLine: String) throws -> RegisterApp {
        var request = RegisterApp(bundleID: bundleID)
        request.name =
            switch self {
            case .credentials: "Shared credentials"
            case .clipboard: "Secure clipboard"
            case .pkcs11: "Programs that use PKCS #11"
            }
        guard isService else { return request }
        request.services = [try ServiceKey(id: bundleID, version: .initial)]
        request.program = .executable(path: commandLine)
        request.arguments = arguments
        return request
    }

    fileprivate var arguments: ProgramArguments { ProgramArguments(words: ["built-in", rawValue], folder: "/") }

    /// An app with the address or the service of a built-in one would get the calls that are meant for that.
    static func checkNoneIsImitated(by app: AppRegistration) throws {
        let claims = (app.urlSchemes + app.services.map(\.id)).compactMap { BuiltInApp(bundleID: $0.lowercased()) }
        guard let imitated = claims.first(where: { $0.bundleID != app.bundleID }) else { return }
        throw AppKineticsError(
            .notAllowed,
            "\(imitated.bundleID) is built in, so no other app can have it as a service or a URL scheme. Choose another name."
        )
    }

    /// Any other program would get its container, and its callers' secrets.
    func checkIsUnchanged(by request: RegisterApp) throws {
        let path = request.program?.path ?? ""
        let own = try self.request(commandLine: path)
        let isSameCommand = request.program == own.program && request.arguments == own.arguments
        guard request.file == nil, request.manifest == nil, request.bypassScreens == nil, isSameCommand,
            !isService || Path.name(of: path) == "appkinetics"
        else {
            throw AppKineticsError(
                .notAllowed,
                "\(bundleID) is built in, and cannot be changed. Choose another bundle ID, or give no other option.")
        }
    }
}

extension AppRegistration {
    /// A built-in service is the command of the broker's own installation, wherever that was before a move or a restore.
    /// Nil for any other app, and where the broker has no such command.
    package func builtIn(runningFrom commandLine: String?) -> AppRegistration? {
        guard let commandLine, let builtIn = BuiltInApp(bundleID: bundleID), arguments == builtIn.arguments else {
            return nil
        }
        var own = self
        own.program = .executable(path: commandLine)
        return own
    }
}
