/// Decides whether this app helps another to Easy Activation. It gets that app's bundle ID and executable.
public typealias ActivationApprover = @Sendable (_ bundleID: String, _ executable: String?) async -> Bool

/// What an app may bring of its own to authorization. None of it is needed.
///
/// ```swift
/// var options = AuthorizationOptions()
/// options.prompter = { prompt in await loginWindow.ask(prompt.message, twice: prompt.kind == .newPassword) }
/// do {
///     try await showNotes(of: Application.authorize(options: options))
/// } catch {
///     await loginWindow.show(error)
/// }
/// ```
public struct AuthorizationOptions: Sendable {
    /// The app's own login screen. Where the app is the authentication delegate, every app's prompts appear on it.
    /// Otherwise it answers for this process alone, in place of askpass and the terminal.
    public var prompter: Prompter?
    /// Asked when a new app names this one as its helper. By default it helps. The user's password is needed either way.
    public var approveActivation: ActivationApprover?
    /// Follows an activation, if there is one.
    public var onActivationProgress: (@Sendable (ActivationState) -> Void)?

    /// The defaults.
    public init() {}
}

/// How far an activation has got. One that fails goes back to ``notActivated``.
public enum ActivationState: Int, Sendable {
    case notActivated, inProgress, activated
}
