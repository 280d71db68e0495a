import FoundationEssentials
import KineticsModel
import KineticsSystem

/// Follows each handshake, and says all that a broker which has just started needs to know of this client.
/// The app's state comes before the answer.
package struct Attach: ControlRequest {
    package static let name: String = "attach"

    /// The same across reconnections.
    package var instance: RandomID
    package var presence: Presence
    package var resume: [Resumption]
    package var proof: ActivationProof?

    package init(instance: RandomID, presence: Presence, resume: [Resumption] = [], proof: ActivationProof? = nil) {
        self.instance = instance
        self.presence = presence
        self.resume = resume
        self.proof = proof
    }
}

/// What a process is ready to do for its app.
package struct Presence: Codable, Sendable {
    package var services: [ServiceKey]
    /// Whether it stays to take work, unlike a command that makes one call.
    package var isResident: Bool
    package var holdsGroupKey: Bool

    package init(services: [ServiceKey] = [], isResident: Bool = false, holdsGroupKey: Bool = false) {
        self.services = services
        self.isResident = isResident
        self.holdsGroupKey = holdsGroupKey
    }
}

package struct Announce: ControlRequest {
    package static let name: String = "announce"

    package var presence: Presence

    package init(presence: Presence) {
        self.presence = presence
    }
}

/// What entitles a new key to become an app's.
package struct ActivationProof: Codable, Sendable {
    package var user: String?
    package var accessKey: String?

    package init(user: String? = nil, accessKey: String? = nil) {
        self.user = user
        self.accessKey = accessKey
    }
}

/// Spends the access key and records the container's keys. The same instance may repeat it.
package struct Activate: ControlRequest {
    package static let name: String = "activate"

    package var identityKey: Data
    package var channelKey: Data

    package init(identityKey: Data, channelKey: Data) {
        self.identityKey = identityKey
        self.channelKey = channelKey
    }
}

/// What an app needs to know of the broker's state, sent again after each change.
/// A revision is a number that changes whenever what it stands for does.
package struct AppState: Notice, Equatable {
    package static let name: String = "state"

    package var user: String?
    /// As registered.
    package var services: [ServiceKey]
    /// Whether the password is needed before another process may start.
    package var isLocked: Bool
    /// Zero while the user has added no service definitions.
    package var definitionsRevision: Int
    package var servicesRevision: Int
    package var registrationRevision: Int

    package init(
        user: String? = nil, services: [ServiceKey], isLocked: Bool, definitionsRevision: Int, servicesRevision: Int,
        registrationRevision: Int
    ) {
        self.user = user
        self.services = services
        self.isLocked = isLocked
        self.definitionsRevision = definitionsRevision
        self.servicesRevision = servicesRevision
        self.registrationRevision = registrationRevision
    }
}

/// The service definitions that the user has added.
package struct FetchDefinitions: ControlRequest {
    package typealias Answer = [Value]
    package static let name: String = "definitions"

    package init() {}
}
