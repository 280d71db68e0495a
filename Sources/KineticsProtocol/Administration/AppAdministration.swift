import FoundationEssentials
import KineticsModel

/// Registers an app, or changes the parts of its registration that are given.
package struct RegisterApp: ControlRequest {
    package typealias Answer = AppSummary
    package static let name: String = "register"

    package var bundleID: String
    package var manifest: Manifest?
    /// It replaces all that an app file can say, before the other parts are applied.
    package var file: AppDescription?
    /// Set where `file` is an installed one, which the app is to go on following.
    package var dropIn: String?
    /// Approves such an app for this user, in the same step. Until then, any change to its file would apply in full.
    package var approvedUser: String?
    package var name: String?
    package var icon: String?
    /// The period of Background Authorize. Zero ends it.
    package var backgroundMinutes: Double?
    package var urlSchemes: [String]?
    package var services: [ServiceKey]?
    /// It counts only beside `services`.
    package var unversioned: [String]?
    package var topics: [String]?
    package var program: Program?
    /// They count only beside an executable.
    package var arguments: ProgramArguments?
    /// Whether the command in `program` is a worker. It counts only beside a program.
    package var isWorker: Bool?
    package var isConfined: Bool?
    /// True keeps what a sandbox that the app has already allows, unless `allowances` are given.
    package var isSandboxed: Bool?
    package var allowances: [Sandbox.Allowance]?
    package var uses: [String]?
    package var idleExitSeconds: Int?
    package var bypassScreens: [String]?

    package init(
        bundleID: String, manifest: Manifest? = nil, urlSchemes: [String]? = nil, services: [ServiceKey]? = nil,
        program: Program? = nil, isConfined: Bool? = nil, idleExitSeconds: Int? = nil, bypassScreens: [String]? = nil
    ) {
        self.bundleID = bundleID
        self.manifest = manifest
        self.urlSchemes = urlSchemes
        self.services = services
        self.program = program
        self.isConfined = isConfined
        self.idleExitSeconds = idleExitSeconds
        self.bypassScreens = bypassScreens
    }
}

package struct ListApps: ControlRequest {
    package typealias Answer = [AppSummary]
    package static let name: String = "apps"

    /// Only this one, which must exist.
    package var bundleID: String?

    package init(bundleID: String? = nil) {
        self.bundleID = bundleID
    }
}

package struct AppSummary: Codable, Sendable {
    package var registration: AppRegistration
    /// Who activated it, if anyone has.
    package var user: String?
    package var isInstalled: Bool
    package var isEntitled: Bool
    package var isLockedOut: Bool
    package var isBlocked: Bool
    package var invalidPermissions: [Permission]
    package var pids: [Int32]
    /// True in the answer to a registration that granted an entitlement which had been withdrawn.
    package var isEntitledAgain: Bool?
    /// True for a drop-in app whose first use will ask the person.
    package var awaitsApproval: Bool?
    /// Why the policy's `compliance` blocks it.
    package var violation: String?

    package init(
        registration: AppRegistration, user: String? = nil, isInstalled: Bool, isEntitled: Bool, isLockedOut: Bool,
        isBlocked: Bool, invalidPermissions: [Permission], pids: [Int32]
    ) {
        self.registration = registration
        self.user = user
        self.isInstalled = isInstalled
        self.isEntitled = isEntitled
        self.isLockedOut = isLockedOut
        self.isBlocked = isBlocked
        self.invalidPermissions = invalidPermissions
        self.pids = pids
    }
}

/// Asks for what it takes to start an app's program as that app.
package struct IssueTicket: ControlRequest {
    package typealias Answer = IssuedTicket
    package static let name: String = "issueTicket"

    package var bundleID: String

    package init(bundleID: String) {
        self.bundleID = bundleID
    }
}

package struct IssuedTicket: Codable, Sendable {
    /// The one that the ticket is good for.
    package var registration: AppRegistration
    /// Nil unless the app has an executable. `serve` needs none, as it uses the admin socket.
    package var ticket: LaunchTicket?

    package init(registration: AppRegistration, ticket: LaunchTicket?) {
        self.registration = registration
        self.ticket = ticket
    }
}

package struct RemoveApp: ControlRequest {
    package static let name: String = "remove"
    package static let mayTakeLong: Bool = true

    package var bundleID: String
    package var wipe: Bool

    package init(bundleID: String, wipe: Bool) {
        self.bundleID = bundleID
        self.wipe = wipe
    }
}

package struct IssueAccessKey: ControlRequest {
    package typealias Answer = IssuedKey
    package static let name: String = "issueAccessKey"

    package var bundleID: String
    package var user: String
    package var lifetimeSeconds: Int?

    package init(bundleID: String, user: String, lifetimeSeconds: Int? = nil) {
        self.bundleID = bundleID
        self.user = user
        self.lifetimeSeconds = lifetimeSeconds
    }
}

package struct IssuedKey: Codable, Sendable {
    package var key: String
    package var expires: Date

    package init(key: String, expires: Date) {
        self.key = key
        self.expires = expires
    }
}
