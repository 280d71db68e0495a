// swift-format-ignore-file: AlwaysUseLowerCamelCase

import AppKinetics
import KineticsSystem

/// How a reauthentication ended.
public enum GDReauthResult: Int, Sendable {
    case success, errorFailedAuth, errorUserCancelled, errorExpired, errorInProgress, errorNotSupported,
        errorInvalidRequest, errorUnknown
}

/// The key of the ``GDReauthResult`` in a `GDReauth` notification.
public let GDReauthResultKey: String = "GDReauthResult"
/// The key of the token that `reauthenticate` returned.
public let GDReauthTokenKey: String = "GDReauthToken"

extension Notification.Name {
    /// A reauthentication has ended.
    public static let GDReauth: Notification.Name = Notification.Name("GDReauthNotification")
}

/// Has the user type the password again.
public enum GDAuthenticationManager {
    private static let isInProgress: Guarded<Bool> = Guarded(false)

    /// Returns a token, which the `GDReauth` notification of the result repeats.
    @discardableResult
    public static func reauthenticate(
        _ title: String, message: String, timeoutInSeconds timeout: Int, gracePeriodInSeconds gracePeriod: Int = 0
    ) -> String {
        let token = UUID().uuidString
        let runtime = Runtime.shared
        let isFirst = isInProgress.withLock { isInProgress in
            defer { isInProgress = true }
            return !isInProgress
        }
        runtime.start {
            let result =
                isFirst
                ? await ask("\(title): \(message)", timeout: timeout, gracePeriod: gracePeriod) : .errorInProgress
            if isFirst { isInProgress.withLock { $0 = false } }
            runtime.post {
                NotificationCenter.default.post(
                    name: .GDReauth, object: nil, userInfo: [GDReauthResultKey: result, GDReauthTokenKey: token])
            }
        }
        return token
    }

    private static func ask(_ reason: String, timeout: Int, gracePeriod: Int) async -> GDReauthResult {
        guard timeout > 0, gracePeriod >= 0, let app = try? Runtime.shared.application() else {
            return .errorInvalidRequest
        }
        do {
            try await app.session.loop.withTimeout(.seconds(timeout)) {
                try await app.reauthenticate(because: reason, gracePeriod: .seconds(gracePeriod))
            }
            return .success
        } catch {
            switch AppKineticsError(wrapping: error).code {
            case .wrongPassword, .lockedOut: return .errorFailedAuth
            case .promptCancelled: return .errorUserCancelled
            case .timedOut: return .errorExpired
            case .limitExceeded: return .errorInProgress
            case .notAllowed: return .errorNotSupported
            default: return .errorUnknown
            }
        }
    }
}
