import FoundationEssentials
import KineticsModel
import KineticsSystem

/// Follows each handshake, and says all that a broker which has just started needs to know of this client.
/// The app's state comes before the answer.
package struct Attach: ControlRequest {
    package typealias Answer = Attached
    package static let name: String = "attach"

    /// The same across reconnections.
    package var instance: RandomID
    package var presence: Presence
    package var resume: [Resumption]
    /// Those with the purpose `topic`, which a broker of version 1 could not read.
    package var resumeTopics: [Resumption]?
    package var proof: ActivationProof?
    /// What this process understands beyond version 1.
    package var features: [Feature]?
    /// The version of its library. Release 0.1.0 leaves it out.
    package var library: String?

    package init(instance: RandomID, presence: Presence, resume: [Resumption] = [], proof: ActivationProof? = nil) {
        self.instance = instance
        self.presence = presence
        self.resume = resume.filter { $0.purpose != .topic }
        if self.resume.count < resume.count { resumeTopics = resume.filter { $0.purpose == .topic } }
        self.proof = proof
    }
}

package struct Attached: Codable, Sendable {
    /// What the broker understands beyond version 1.
    package var features: [Feature]?

    package init(features: [Feature]?) {
        self.features = features
    }
}

/// What a process is ready to do for its app.
package struct Presence: Codable, Sendable {
    package static let tooManyServices: AppKineticsError = AppKineticsError(
        .limitExceeded, "A process can provide \(Limits.servicesPerApp) services at most. Tell them apart by method.")

    package var services: [ServiceKey]
    /// Whether it stays to take work, unlike a command that makes one call.
    package var isResident: Bool
    /// The lock epoch in which it obtained the group key, while it holds that.
    package var groupKeyEpoch: Int?
    /// The apps whose share of its handlers is full, so that their next requests wait.
    package var fullCallers: [String]?
    /// What it has subscribed to.
    package var interests: [Interest]?
    /// The questions that it has open, as the authentication delegate.
    package var prompts: [PendingPrompt]?

    package init(services: [ServiceKey] = [], isResident: Bool = false, groupKeyEpoch: Int? = nil) {
        self.services = services
        self.isResident = isResident
        self.groupKeyEpoch = groupKeyEpoch
    }
}

package struct Announce: ControlRequest {
    package static let name: String = "announce"

    package var presence: Presence

    package init(presence: Presence) {
        self.presence = presence
    }
}

/// What entitles a new key to become an app's: an access key, or a request for Easy Activation.
package struct ActivationProof: Codable, Sendable {
    package var user: String?
    package var accessKey: String?
    package var isEasy: Bool?
    /// The app to ask, where it is not the delegate.
    package var helper: String?

    package init(user: String? = nil, accessKey: String? = nil, isEasy: Bool? = nil, helper: String? = nil) {
        self.user = user
        self.accessKey = accessKey
        self.isEasy = isEasy
        self.helper = helper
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

    /// Whether the keyring must be opened before another process can start.
    package let isLocked: Bool
    /// Changes with every lock.
    package let lockEpoch: Int
    /// Whether this connection may open the keyring.
    package let isDelegate: Bool
    package var requiresPassword: Bool = true
    /// As registered.
    package var services: [ServiceKey] = []
    package var unversioned: [String]?
    package var topics: [String]?
    package var registrationRevision: Int = 0
    /// True once the user has asked this process to close. It needs the feature `control`.
    package var isDismissed: Bool?

    // The rest is filled in only for the channel key.
    package var user: String?
    /// Why the app may not be shown now.
    package var restriction: WireError?
    package var isIdleLocked: Bool = false
    package var configuration: AppConfiguration = AppConfiguration()
    package var appPolicy: Value = [:]
    /// True where policy asks for the password whenever the app returns to the foreground.
    package var needsPasswordOnForeground: Bool?
    /// Nil where policy leaves detailed logs to the app.
    package var hasDetailedLogs: Bool?
    package var wantsBackgroundSlot: Bool = false
    /// Zero while the user has added no service definitions.
    package var definitionsRevision: Int = 0
    package var servicesRevision: Int = 0
    package var entitlementsRevision: Int = 0
    /// Nil while policy refuses no request. It changes with every new broker too.
    package var rulesRevision: Int?

    package init(isLocked: Bool, lockEpoch: Int, isDelegate: Bool) {
        self.isLocked = isLocked
        self.lockEpoch = lockEpoch
        self.isDelegate = isDelegate
    }
}

/// The service definitions that the user has added.
package struct FetchDefinitions: ControlRequest {
    package typealias Answer = [Value]
    package static let name: String = "definitions"

    package init() {}
}
