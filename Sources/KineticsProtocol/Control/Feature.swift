import KineticsModel

/// An ability that version 1 of the protocol lacks. A process is sent nothing of a feature that it has not offered.
///
/// The names are open-ended, so a broker passes on features that it does not know itself.
package struct Feature: RawRepresentable, Codable, Hashable, Sendable {
    /// A busy channel may be given a socket pair of its own.
    package static let lanes: Feature = Feature(rawValue: "lanes")
    /// A call may have items and progress before its ending.
    package static let streams: Feature = Feature(rawValue: "streams")
    /// Events may be published to subscribers.
    package static let topics: Feature = Feature(rawValue: "topics")
    /// A process closes or comes to the front when the user asks, and the broker takes its notes for the audit log.
    package static let control: Feature = Feature(rawValue: "control")
    /// A delegate can ask the person to approve an app.
    package static let approvals: Feature = Feature(rawValue: "approvals")
    /// A caller and a delegate can ask for the person's consent, and a delegate gives no prompt to a sandboxed app.
    package static let consent: Feature = Feature(rawValue: "consent")
    /// What this build offers, as a client and as a broker.
    package static let supported: [Feature] = [.lanes, .streams, .topics, .control, .approvals, .consent]

    package let rawValue: String

    package init(rawValue: String) {
        self.rawValue = rawValue
    }

    package var missingInBroker: AppKineticsError {
        AppKineticsError(
            .unsupportedVersion,
            "The running broker lacks the feature \(rawValue.quoted). Upgrade AppKinetics and restart the broker.")
    }

    /// Throws unless the feature is among those that `peer` has offered. A peer of version 1 offers nil.
    package func require(among offered: [Feature]?, of peer: String) throws {
        if offered?.contains(self) == true { return }
        throw AppKineticsError(
            .unsupportedVersion,
            "\(peer) lacks the feature \(rawValue.quoted). Upgrade it, or rebuild it with a newer AppKinetics library.")
    }
}
