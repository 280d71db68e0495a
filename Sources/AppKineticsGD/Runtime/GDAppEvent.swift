import AppKinetics

/// The kinds of ``GDAppEvent``.
public enum GDAppEventType: Int, Sendable {
    case authorized = 0
    case notAuthorized, remoteSettingsUpdate, servicesUpdate, policyUpdate
    case entitlementsUpdate = 6
    case backgroundAuthorized, backgroundNotAuthorized
}

/// Why an app is not authorized.
public enum GDAppResultCode: Int, Sendable {
    case errorNone = 0
    case errorSecurityError = -100
    case errorActivationFailed = -101
    case errorProvisioningFailed = -102
    case errorPushConnectionTimeout = -103
    case errorAppDenied = -104
    case errorAppVersionNotEntitled = -105
    case errorIdleLockout = -300
    case errorBlocked = -301
    case errorWiped = -302
    case errorRemoteLockout = -303
    case errorPasswordChangeRequired = -304
    case errorProgrammaticActivationUnknown = -600
    case errorProgrammaticActivationNoNetwork = -601
    case errorProgrammaticActivationCredentialsFailed = -602
    case errorProgrammaticActivationServerCommsFailed = -603
    case errorProgrammaticActivationAppIntegrityFailed = -606

    init(_ error: AppKineticsError, isProgrammatic: Bool = false) {
        self =
            switch error.code {
            case .locked, .promptCancelled, .wrongPassword: .errorIdleLockout
            case .blocked: .errorBlocked
            case .wiped: .errorWiped
            case .denied: .errorAppDenied
            case .notEntitled: .errorAppVersionNotEntitled
            case .lockedOut: .errorRemoteLockout
            case .passwordRejected: .errorPasswordChangeRequired
            case .invalidAccessKey where isProgrammatic, .invalidArgument where isProgrammatic:
                .errorProgrammaticActivationCredentialsFailed
            case .brokerUnavailable:
                isProgrammatic ? .errorProgrammaticActivationNoNetwork : .errorPushConnectionTimeout
            case .protocolViolation where isProgrammatic, .unsupportedVersion where isProgrammatic:
                .errorProgrammaticActivationServerCommsFailed
            case .wrongExecutable where isProgrammatic: .errorProgrammaticActivationAppIntegrityFailed
            case _ where isProgrammatic: .errorProgrammaticActivationUnknown
            case .notActivated, .invalidAccessKey, .activationRefused, .helperUnavailable: .errorActivationFailed
            case .applicationNotFound: .errorProvisioningFailed
            default: .errorSecurityError
            }
    }
}

/// A change in the app's authorization or settings.
public final class GDAppEvent: NSObject, Sendable {
    /// What happened.
    public let type: GDAppEventType
    /// Why, for an event that is not authorized.
    public let code: GDAppResultCode
    /// The cause and its fix, for people.
    public let message: String

    init(_ type: GDAppEventType, code: GDAppResultCode = .errorNone, message: String = "") {
        self.type = type
        self.code = code
        self.message = message
    }
}

/// Gets the runtime's events on the callback queue.
public protocol GDiOSDelegate: AnyObject {
    /// Gets one event. A delegate need not implement it.
    func handle(_ anEvent: GDAppEvent)
}

extension GDiOSDelegate {
    public func handle(_ anEvent: GDAppEvent) {}
}
