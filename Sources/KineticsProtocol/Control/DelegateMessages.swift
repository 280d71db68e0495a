import FoundationEssentials

/// Only a delegate may ask this, or the others here but `Vouch`.
package struct FetchKeyring: ControlRequest {
    package typealias Answer = KeyringOffer
    package static let name: String = "keyring"

    package init() {}
}

package struct KeyringOffer: Codable, Sendable {
    /// Nil before the first activation.
    package var keyring: Data?
    /// Nil under a no-password policy.
    package var rules: PasswordRules?
    package var secondsSincePassword: Double?
    /// Set where no more passwords may be tried.
    package var lockout: WireError?

    package init(
        keyring: Data? = nil, rules: PasswordRules? = nil, secondsSincePassword: Double? = nil,
        lockout: WireError? = nil
    ) {
        self.keyring = keyring
        self.rules = rules
        self.secondsSincePassword = secondsSincePassword
        self.lockout = lockout
    }
}

/// Stores the keyring if it is the next generation of the stored one.
package struct StoreKeyring: ControlRequest {
    package static let name: String = "storeKeyring"

    package var keyring: Data
    /// The keyring that this one was made from, which must still be the stored one.
    package var base: Data?

    package init(keyring: Data, base: Data? = nil) {
        self.keyring = keyring
        self.base = base
    }
}

/// Counts a password as wrong before it is tried.
package struct BeginAttempt: ControlRequest {
    package static let name: String = "beginAttempt"

    /// So that a request which is repeated counts once.
    package var attempt: RandomID
    /// The app that supplied the password, which has only a share of the tries. Nil where the person typed it.
    package var offeredBy: String?

    package init(attempt: RandomID = RandomID(), offeredBy: String? = nil) {
        self.attempt = attempt
        self.offeredBy = offeredBy
    }
}

/// A right password ends the count. It unlocks nothing yet, since policy may want it changed first.
package struct FinishAttempt: ControlRequest {
    package static let name: String = "finishAttempt"

    package var wasRight: Bool
    package var requester: String

    package init(wasRight: Bool, requester: String) {
        self.wasRight = wasRight
        self.requester = requester
    }
}

/// The keyring is open, and the home is unlocked from now on. The answer is the lock epoch.
package struct ReportUnlock: ControlRequest {
    package typealias Answer = Int
    package static let name: String = "unlocked"

    package var requester: String

    package init(requester: String) {
        self.requester = requester
    }
}

/// Asks whether the group key of this epoch may still be used, and for this app.
package struct ApproveRelease: ControlRequest {
    package static let name: String = "approveRelease"

    package var epoch: Int
    package var bundleID: String?

    package init(epoch: Int, bundleID: String? = nil) {
        self.epoch = epoch
        self.bundleID = bundleID
    }
}

/// Lets the holder of this key, and nobody else, activate the app once.
package struct GrantActivation: ControlRequest {
    package static let name: String = "grantActivation"

    package var bundleID: String
    package var publicKey: Data
    package var user: String
    /// That of the candidacy, where the person has been shown it.
    package var question: String?

    package init(bundleID: String, publicKey: Data, user: String, question: String? = nil) {
        self.question = question
        self.bundleID = bundleID
        self.publicKey = publicKey
        self.user = user
    }
}

/// A helper sends a new app on to the delegate.
package struct Vouch: ControlRequest {
    package static let name: String = "vouch"

    package var candidate: Endpoint

    package init(candidate: Endpoint) {
        self.candidate = candidate
    }
}
