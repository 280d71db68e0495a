/// A change in the app's standing, or a wish of another app's.
///
/// ```swift
/// for await event in app.events {
///     switch event.kind {
///     case .foregroundRequested: window.present(token: event.activationToken)
///     case .notAuthorized: window.hideContents()
///     default: break
///     }
/// }
/// ```
public struct Event: Sendable {
    /// What happened. Later releases add more kinds, so keep a default case.
    public struct Kind: Hashable, Sendable, CustomStringConvertible {
        /// The app may be used.
        public static let authorized: Kind = Kind(description: "authorized")
        /// The app may not be shown or used, for the event's ``Event/reason``.
        public static let notAuthorized: Kind = Kind(description: "notAuthorized")
        /// The app was opened by Background Authorize, and may work but not be shown.
        public static let backgroundAuthorized: Kind = Kind(description: "backgroundAuthorized")
        /// ``Application/configuration`` has changed.
        public static let configurationUpdate: Kind = Kind(description: "configurationUpdate")
        /// ``Application/policy`` has changed.
        public static let policyUpdate: Kind = Kind(description: "policyUpdate")
        /// An entitlement has been granted or withdrawn.
        public static let entitlementsUpdate: Kind = Kind(description: "entitlementsUpdate")
        /// Discovery may now give other providers.
        public static let servicesUpdate: Kind = Kind(description: "servicesUpdate")
        /// The ``Event/sender`` wants this app in front. There is none if the user has run `appkinetics app start`.
        public static let foregroundRequested: Kind = Kind(description: "foregroundRequested")
        /// The ``Event/sender`` needs the screen, and asks this app to bring it to the front.
        public static let frontRequest: Kind = Kind(description: "frontRequest")
        /// The ``Event/sender`` wants to stay in front of this app.
        public static let backgroundRequested: Kind = Kind(description: "backgroundRequested")
        /// The ``Event/sender`` wants this app to show ``Event/url``.
        public static let openURL: Kind = Kind(description: "openURL")

        public let description: String
    }

    /// What happened.
    public let kind: Kind
    /// Why the app is not authorized.
    public internal(set) var reason: AppKineticsError?
    /// The bundle ID of the app that caused the event.
    public internal(set) var sender: String?
    /// The XDG activation token with which to raise a window, where the sender had one.
    public internal(set) var activationToken: String?
    /// The URL to open.
    public internal(set) var url: String?
    /// That of a front request, as its sender has spelled it.
    package internal(set) var version: String?
}
