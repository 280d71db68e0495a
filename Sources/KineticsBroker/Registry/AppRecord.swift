import KineticsCatalog
import KineticsModel
import KineticsProtocol

struct Activation: Equatable {
    let user: String
    let identityKey: [UInt8]
    let channelKey: [UInt8]

    /// Differs from that of any other activation of the app.
    var id: String { "\(channelKey.prefix(16).hex) \(user)" }
}

/// All that the registry has on one app.
struct AppRecord {
    var registration: AppRegistration {
        didSet { revision = Revision.of(registration) }
    }
    private(set) var revision: Int
    var activation: Activation?
    var standing: Standing = Standing()
    var isEntitled: Bool = true
    /// Whether its program was there when the registry last looked. An app without one has nothing to lose.
    var isInstalled: Bool = true
    /// What breaks the policy's `compliance` now. It is never stored.
    var violation: ComplianceRules.Violation?

    init(registration: AppRegistration, activation: Activation? = nil) {
        self.registration = registration
        self.activation = activation
        revision = Revision.of(registration)
    }

    var bundleID: String { registration.bundleID }

    /// Whose app it is. An approved app has a user before it has keys.
    var user: String? { activation?.user ?? standing.approvedUser }

    var awaitsApproval: Bool { registration.dropIn != nil && user == nil }

    var isSandboxed: Bool { registration.sandbox != nil }

    /// Without one it cannot know of the user's activity, and so may not put off the idle lock.
    var mayHaveWindow: Bool { registration.sandbox?.allowances.contains(.wayland) ?? true }

    /// Nil where the present activation has none.
    var consents: Consents? { standing.consents.flatMap { $0.activation == activation?.id ? $0 : nil } }

    var isRestricted: Bool { !isEntitled || standing.isLockedOut || standing.isBlocked }

    /// Why the app may not be shown, if it is blocked.
    var block: AppKineticsError? {
        violation.map { AppKineticsError(.blocked, "\(bundleID) is blocked. \($0.text)") }
            ?? standing.blockError(for: bundleID)
    }

    func isActivated(with identityKey: [UInt8]) -> Bool { activation?.identityKey == identityKey }

    func requireActivation() throws -> Activation {
        guard let activation else { throw notActivated }
        return activation
    }

    /// Why the app may neither connect nor be called, if that is so.
    var exclusion: AppKineticsError? {
        if !isEntitled {
            return AppKineticsError(
                .notEntitled,
                "\(bundleID) is not entitled to run.\nEntitle it with: appkinetics entitlement grant \(registration.entitlement)"
            )
        }
        if standing.isLockedOut {
            return AppKineticsError(
                .lockedOut,
                "\(bundleID) has been locked remotely.\nUnlock it with: appkinetics app unlock-key \(bundleID) | appkinetics recover --as \(bundleID)"
            )
        }
        return nil
    }

    func checkStanding() throws {
        if let exclusion { throw exclusion }
    }

    var notActivated: AppKineticsError {
        if let file = registration.dropIn {
            return AppKineticsError(
                .notActivated,
                "\(bundleID) is installed but not activated.\nApprove it with: appkinetics app add \(file.shellWord)")
        }
        return AppKineticsError(
            .notActivated,
            "\(bundleID) is registered but not activated.\n\(Self.accessKeyAdvice(for: bundleID))\nOr, once another app is activated: appkinetics activate --as \(bundleID) --easy"
        )
    }

    static func accessKeyAdvice(for bundleID: String) -> String {
        "Activate it with: appkinetics access-key issue \(bundleID) --user EMAIL | appkinetics activate --as \(bundleID) --user EMAIL"
    }
}
