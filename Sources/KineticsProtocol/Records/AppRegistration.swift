import KineticsModel

/// How the broker starts an app.
package enum Program: Codable, Hashable, Sendable {
    /// A program that uses the library, or starts one that does. Only it may use the app's identity key.
    case executable(path: String)
    /// `appkinetics serve` with this handler, in this folder.
    case script(handler: [String], folder: String)

    /// The file that must exist for the app to count as installed.
    package var path: String? {
        switch self {
        case .executable(let path): path
        case .script(let handler, _): handler.first
        }
    }

    package var executable: String? { if case .executable(let path) = self { path } else { nil } }
}

/// What the registry knows of an app before any activation.
package struct AppRegistration: Codable, Hashable, Sendable {
    package var bundleID: String
    package var entitlement: Entitlement
    package var name: String?
    /// The app's own, for people.
    package var version: String?
    /// An absolute path, or a name in the icon theme.
    package var icon: String?
    package var urlSchemes: [String]
    package var services: [ServiceKey]
    /// The IDs of those that were named without a version, and so have no spelling of their own. Nil where there are none.
    package var unversioned: [String]?
    /// The topics that it is launched for. Nil where there are none.
    package var topics: [String]?
    /// Nil for a script app that answers no requests.
    package var program: Program?
    /// Those of an executable. Nil where it has none.
    package var arguments: ProgramArguments?
    /// The broker draws a new one for each new executable or arguments, which voids the tickets of earlier launches.
    package var programID: RandomID?
    /// True where a script app's command is a worker, and nil where it is a handler.
    package var isWorker: Bool?
    /// Whether it must be sent private copies of attachments.
    package var isConfined: Bool
    /// How long a launched script app stays without requests. Zero means for ever, and nil means the default.
    package var idleExitSeconds: Int?
    package var permissions: [Permission]
    package var bypassScreens: [String]
    /// The key in the app's policy that allows Bypass Unlock.
    package var bypassPolicySetting: String?
    /// Nil for an app that runs unconfined.
    package var sandbox: Sandbox?
    /// The services that it may call from a sandbox. Nil where there are none.
    package var uses: [String]?
    /// The revision of each definition that its app file has added, by `SERVICE@VERSION`.
    package var definitions: [String: Int]?
    /// The topics that those definitions describe.
    package var definedTopics: [String]?
    /// The installed app file that it follows. Nil for the user's own registration.
    package var dropIn: String?
    /// True where the broker keeps it ready for Background Authorize.
    package var worksInBackground: Bool?

    package init(
        bundleID: String, entitlement: Entitlement, name: String? = nil, urlSchemes: [String] = [],
        services: [ServiceKey] = [], program: Program? = nil, isConfined: Bool = false, idleExitSeconds: Int? = nil,
        permissions: [Permission] = [], bypassScreens: [String] = [], bypassPolicySetting: String? = nil
    ) {
        self.bundleID = bundleID
        self.entitlement = entitlement
        self.name = name
        self.urlSchemes = urlSchemes
        self.services = services
        self.program = program
        self.isConfined = isConfined
        self.idleExitSeconds = idleExitSeconds
        self.permissions = permissions
        self.bypassScreens = bypassScreens
        self.bypassPolicySetting = bypassPolicySetting
    }
}

extension AppRegistration {
    /// Whether it has a program of its own that runs in a sandbox. `serve` makes those of handlers and workers.
    package var hasSandboxedProgram: Bool { sandbox != nil && program?.executable != nil }

    /// The arguments of `appkinetics` that serve a script app with this handler.
    package func serveArguments(handler: [String]) -> [String] {
        ["serve", "--as", bundleID] + (isWorker == true ? ["--worker"] : []) + ["--"] + handler
    }
}

extension ServiceProvider {
    package init(_ app: AppRegistration, isDefault: Bool) {
        self.init(
            address: app.bundleID, name: app.name ?? app.bundleID, entitlementID: app.entitlement.id,
            entitlementVersion: app.entitlement.version.description, services: app.services.map(ProvidedService.init),
            isDefault: isDefault, icon: app.icon)
    }
}
