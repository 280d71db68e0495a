import KineticsModel
import KineticsProtocol
import KineticsSystem

struct Activation: Equatable {
    let user: String
    let identityKey: [UInt8]
    let channelKey: [UInt8]
}

/// All that the registry has on one app.
struct AppRecord {
    var registration: AppRegistration {
        didSet { revision = Self.revision(of: registration) }
    }
    private(set) var revision: Int
    var activation: Activation?
    var throttle: GuessThrottle
    var standing: Standing = Standing()

    init(registration: AppRegistration, activation: Activation? = nil, throttle: GuessThrottle = GuessThrottle()) {
        (self.registration, revision, self.activation, self.throttle) = (
            registration, Self.revision(of: registration), activation, throttle
        )
    }

    var bundleID: String { registration.bundleID }

    /// Whether its program is still there. An app without one has nothing to lose.
    var isInstalled: Bool { registration.program?.path.map(Files.isExecutable) ?? true }

    func requireActivation() throws -> Activation {
        guard let activation else { throw Self.notActivated(bundleID) }
        return activation
    }

    /// Links are resolved now and not at registration, since an upgrade may point them elsewhere.
    func isRun(by executable: String) -> Bool {
        guard let registered = registration.program?.executable else { return false }
        return registered == executable || (try? Path.resolved(registered)) == executable
    }

    private static func revision(of registration: AppRegistration) -> Int {
        KineticsBroker.revision(of: [(try? Value(encoding: registration)) ?? .null])
    }

    static func notActivated(_ bundleID: String) -> AppKineticsError {
        AppKineticsError(
            .notActivated,
            "\(bundleID) is registered but not activated.\n\(accessKeyAdvice(for: bundleID))\nOr, once another app is activated: appkinetics activate --as \(bundleID) --easy"
        )
    }

    static func accessKeyAdvice(for bundleID: String) -> String {
        "Activate it with: appkinetics access-key issue \(bundleID) --user EMAIL | appkinetics activate --as \(bundleID) --user EMAIL"
    }
}
