import KineticsProtocol
import KineticsSystem

/// Restricts this process from its return to the foreground until the password is given, where policy asks for that.
///
/// The other apps stay unlocked, or every switch between two would empty the clipboard.
struct ForegroundGate {
    /// Closing a prompt gives the foreground back to the app, which must not raise the next one.
    static let gracePeriod: Duration = .seconds(3)

    private static let reason: AppKineticsError = AppKineticsError(
        .locked, "Policy asks for the password whenever the app returns to the foreground.")

    /// Why the process may not be shown, while it waits for the password.
    private(set) var restriction: AppKineticsError?
    private var endOfGrace: Instant = Instant(nanoseconds: 0)

    /// Returns whether the password has to be asked for.
    mutating func returned(at now: Instant, under state: AppState?) -> Bool {
        guard state?.needsPasswordOnForeground == true, restriction == nil, now >= endOfGrace else { return false }
        restriction = Self.reason
        return true
    }

    mutating func passwordWasGiven(at now: Instant) {
        restriction = nil
        endOfGrace = now + Self.gracePeriod
    }

    mutating func apply(_ state: AppState) {
        if state.user != nil, state.needsPasswordOnForeground != true { restriction = nil }
    }
}
