/// How far a provider has got with a call.
public struct CallProgress: Hashable, Sendable {
    /// From 0 to 1.
    public let fraction: Double
    /// What it is doing, for people. It may be empty.
    public let message: String

    /// A fraction outside the range counts as its nearer end.
    package init(fraction: Double, message: String) {
        self.fraction = fraction.isNaN ? 0 : min(max(fraction, 0), 1)
        self.message = message
    }
}
