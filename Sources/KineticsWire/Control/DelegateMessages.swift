import FoundationEssentials

/// Only a delegate may ask.
package struct FetchKeyring: ControlRequest {
    package typealias Answer = KeyringOffer
    package static let name: String = "keyring"

    package init() {}
}

package struct KeyringOffer: Codable, Sendable {
    /// Nil before the first activation.
    package var keyring: Data?
    package var requiresPassword: Bool

    package init(keyring: Data? = nil, requiresPassword: Bool) {
        self.keyring = keyring
        self.requiresPassword = requiresPassword
    }
}

/// Stores the keyring if it is the next generation of the stored one.
package struct StoreKeyring: ControlRequest {
    package static let name: String = "storeKeyring"

    package var keyring: Data

    package init(keyring: Data) {
        self.keyring = keyring
    }
}
