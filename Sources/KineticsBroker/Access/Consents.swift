import FoundationEssentials
import KineticsModel
import KineticsProtocol

/// What the person has allowed one activation of an app, and refused it.
struct Consents: Codable, Equatable {
    struct Entry: Codable, Equatable {
        /// Nil for a topic.
        let provider: String?
        let service: String
        let given: Date

        /// A clock that is set back must not make a consent last for ever.
        func age(at now: Date) -> Duration { .seconds(abs(now.timeIntervalSince(given))) }
    }

    /// See `Activation.id`.
    let activation: String
    private(set) var entries: [Entry] = []
    /// The refusals since the person last gave or revoked a consent.
    private var refusals: Int = 0
    private var lastRefusal: Date?

    init(activation: String) {
        self.activation = activation
    }

    /// How much longer the app may raise no prompt. It covers every service, or an app could nag by naming one after
    /// another.
    func silence(at now: Date) -> Duration? {
        guard let lastRefusal else { return nil }
        let period = min(Limits.firstSilence * (1 << min(refusals - 1, 16)), Limits.longestSilence)
        let left = period - .seconds(abs(now.timeIntervalSince(lastRefusal)))
        return left > .zero ? left : nil
    }

    mutating func give(_ entry: Entry) throws {
        entries.removeAll { $0.provider == entry.provider && $0.service == entry.service }
        guard entries.count < Limits.consentsPerApp else {
            throw AppKineticsError(
                .limitExceeded,
                "An app can have \(Limits.consentsPerApp) consents at most. Revoke some with: appkinetics consent revoke"
            )
        }
        entries.append(entry)
        forgetRefusals()
    }

    mutating func refuse(at now: Date) {
        refusals += 1
        lastRefusal = now
    }

    mutating func forgetRefusals() {
        refusals = 0
        lastRefusal = nil
    }

    mutating func remove(where isEnded: (Entry) -> Bool) { entries.removeAll(where: isEnded) }
}
