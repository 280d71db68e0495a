// swift-format-ignore-file: AlwaysUseLowerCamelCase

import KineticsSystem

/// Whose user interface should be in front.
public enum GDUserInterfaceState: Int, Sendable { case none, applicationInFront, gdLibraryInFront, bypassUnlockInFront }

/// The screen that the runtime would show on other platforms. On Linux it tells the app why it should show none of its
/// own.
public enum GDLibraryScreen: Int, Sendable { case none, activation, unlock, blocked }

/// How far activation has got.
public enum GDActivationState: Int, Sendable { case notActivated, inProgress, activated }

/// The key of the changed property's name in a `GDStateChange` notification.
public let GDStateChangeKeyProperty: String = "GDStateChangeKeyProperty"
/// The key of a copy of the state as it is after the change.
public let GDStateChangeKeyCopy: String = "GDStateChangeKeyCopy"
/// Names ``GDState/isAuthorized``.
public let GDKeyIsAuthorized: String = "isAuthorized"
/// Names ``GDState/reasonNotAuthorized``.
public let GDKeyReasonNotAuthorized: String = "reasonNotAuthorized"
/// Names ``GDState/userInterfaceState``.
public let GDKeyUserInterfaceState: String = "userInterfaceState"
/// Names ``GDState/currentScreen``.
public let GDKeyCurrentScreen: String = "currentScreen"
/// Names ``GDState/activationState``.
public let GDKeyActivationState: String = "activationState"

extension Notification.Name {
    /// One property of ``GDState`` has changed.
    public static let GDStateChange: Notification.Name = Notification.Name("GDStateChangeNotification")
    /// The application configuration has changed.
    public static let GDRemoteSettingsUpdate: Notification.Name = Notification.Name(
        "GDRemoteSettingsUpdateNotification")
    /// The service providers have changed.
    public static let GDServicesUpdate: Notification.Name = Notification.Name("GDServicesUpdateNotification")
    /// The application policy has changed.
    public static let GDPolicyUpdate: Notification.Name = Notification.Name("GDPolicyUpdateNotification")
    /// The entitlements have changed.
    public static let GDEntitlementsUpdate: Notification.Name = Notification.Name("GDEntitlementsUpdateNotification")
    /// Linux only: another app wants this one in front. The user info has `sender`, and may have `activationToken` and `url`.
    public static let GDForegroundRequest: Notification.Name = Notification.Name("GDForegroundRequestNotification")
}

/// The runtime's state. It changes on the callback queue, with a `GDStateChange` notification for each property.
public final class GDState: NSObject, Sendable {
    struct Values {
        var isAuthorized: Bool = false
        var reasonNotAuthorized: GDAppResultCode = .errorNone
        var userInterfaceState: GDUserInterfaceState = .none
        var currentScreen: GDLibraryScreen = .none
        var activationState: GDActivationState = .notActivated
    }

    private let values: Guarded<Values>

    init(_ values: Values = Values()) { self.values = Guarded(values) }

    /// False under the idle lock and under a block too, although files and services go on working then.
    public var isAuthorized: Bool { values.value.isAuthorized }
    /// Why the app is locked or not authorized.
    public var reasonNotAuthorized: GDAppResultCode { values.value.reasonNotAuthorized }
    /// Whether the app may show itself.
    public var userInterfaceState: GDUserInterfaceState { values.value.userInterfaceState }
    /// Why the app may not show itself.
    public var currentScreen: GDLibraryScreen { values.value.currentScreen }
    /// How far activation has got.
    public var activationState: GDActivationState { values.value.activationState }

    func change(_ body: (inout Values) -> Void) {
        let (old, new) = values.withLock { values in
            let old = values
            body(&values)
            return (old, values)
        }
        let changes = [
            (GDKeyActivationState, old.activationState != new.activationState),
            (GDKeyIsAuthorized, old.isAuthorized != new.isAuthorized),
            (GDKeyReasonNotAuthorized, old.reasonNotAuthorized != new.reasonNotAuthorized),
            (GDKeyUserInterfaceState, old.userInterfaceState != new.userInterfaceState),
            (GDKeyCurrentScreen, old.currentScreen != new.currentScreen),
        ]
        for (property, hasChanged) in changes where hasChanged {
            NotificationCenter.default.post(
                name: .GDStateChange, object: self,
                userInfo: [GDStateChangeKeyProperty: property, GDStateChangeKeyCopy: GDState(new)])
        }
    }
}
