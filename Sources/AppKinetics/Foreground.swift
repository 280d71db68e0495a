import KineticsSystem

/// Which app should be in front once a request or reply arrives. The receiver hears of it as an ``Event``.
public struct Foreground: Hashable, Sendable {
    enum Preference: String { case sender, receiver }

    /// Nothing should change.
    public static let noPreference: Foreground = Foreground(preference: nil)
    /// The sender wants to stay in front, so the receiver should work without showing itself.
    public static let sender: Foreground = Foreground(preference: .sender)
    /// The receiver should come to the front. `XDG_ACTIVATION_TOKEN` goes along the first time, if it is set.
    public static let receiver: Foreground = Foreground(preference: .receiver)

    /// The receiver should come to the front, and may show this XDG activation token to the compositor.
    public static func receiver(activationToken: String) -> Foreground {
        Foreground(preference: .receiver, activationToken: activationToken)
    }

    /// A token is good for one use.
    private static let inheritedToken: Guarded<String?> = Guarded(Environment["XDG_ACTIVATION_TOKEN"])

    let preference: Preference?
    package private(set) var activationToken: String?

    /// Compares the preference alone.
    public static func == (left: Foreground, right: Foreground) -> Bool { left.preference == right.preference }
    public func hash(into hasher: inout Hasher) { hasher.combine(preference) }

    /// The entries of a message's options.
    var options: [String: Value] {
        guard let preference else { return [:] }
        var options: [String: Value] = ["foreground": .string(preference.rawValue)]
        if preference == .receiver {
            options["activationToken"] = (activationToken ?? Self.inheritedToken.withLock { $0.take() }).map(
                Value.string)
        }
        return options
    }
}

extension Foreground {
    init(options: Value) {
        self.init(
            preference: options["foreground"]?.string.flatMap(Preference.init),
            activationToken: options["activationToken"]?.string)
    }
}
