import KineticsModel

package struct LockHome: ControlRequest {
    package static let name: String = "lock"

    package init() {}
}

package enum ConsoleAction: String, Codable, Sendable { case lock, block, unblock, wipe }

package struct ActOnApp: ControlRequest {
    package static let name: String = "actOnApp"
    package static let mayTakeLong: Bool = true

    package var bundleID: String
    package var action: ConsoleAction
    package var message: String?

    package init(bundleID: String, action: ConsoleAction, message: String? = nil) {
        self.bundleID = bundleID
        self.action = action
        self.message = message
    }
}

package struct IssueUnlockKey: ControlRequest {
    package typealias Answer = IssuedKey
    package static let name: String = "issueUnlockKey"

    package var bundleID: String

    package init(bundleID: String) {
        self.bundleID = bundleID
    }
}

package struct RedeemUnlockKey: ControlRequest {
    package static let name: String = "redeemUnlockKey"

    package var bundleID: String
    package var key: String

    package init(bundleID: String, key: String) {
        self.bundleID = bundleID
        self.key = key
    }
}

/// Answers with the folder that the old data was moved to.
package struct ResetHome: ControlRequest {
    package typealias Answer = String
    package static let name: String = "reset"
    package static let mayTakeLong: Bool = true

    package init() {}
}

package struct ListEntitlements: ControlRequest {
    package typealias Answer = [Entitlement]
    package static let name: String = "entitlements"

    package init() {}
}

/// Answers with the apps that were wiped.
package struct ChangeEntitlement: ControlRequest {
    package typealias Answer = [String]
    package static let name: String = "changeEntitlement"
    package static let mayTakeLong: Bool = true

    package var id: String
    /// Withdrawing with none withdraws all, and wipes.
    package var version: Version?
    package var isGranted: Bool

    package init(id: String, version: Version? = nil, isGranted: Bool) {
        self.id = id
        self.version = version
        self.isGranted = isGranted
    }
}

package struct SignPermission: ControlRequest {
    package typealias Answer = Permission
    package static let name: String = "signPermission"

    package var bundleID: String
    package var kind: Permission.Kind
    /// Whether to add it to the app's registration too.
    package var embeds: Bool

    package init(bundleID: String, kind: Permission.Kind, embeds: Bool) {
        self.bundleID = bundleID
        self.kind = kind
        self.embeds = embeds
    }
}

/// Defines an app's policy, sets one key, or with neither only reads it.
package struct ChangeAppPolicy: ControlRequest {
    package typealias Answer = AppPolicyReport
    package static let name: String = "appPolicy"

    package var bundleID: String
    package var definition: AppPolicy?
    package var key: String?
    package var value: Value?

    package init(bundleID: String, definition: AppPolicy? = nil, key: String? = nil, value: Value? = nil) {
        self.bundleID = bundleID
        self.definition = definition
        self.key = key
        self.value = value
    }
}

package struct AppPolicyReport: Codable, Sendable {
    package var values: Value
    package var droppedOverrides: [String]

    package init(values: Value, droppedOverrides: [String] = []) {
        self.values = values
        self.droppedOverrides = droppedOverrides
    }
}
