import KineticsModel
import KineticsWire

package struct FetchStatus: ControlRequest {
    package typealias Answer = BrokerStatus
    package static let name: String = "status"

    package init() {}
}

/// What `appkinetics status --json` prints.
package struct BrokerStatus: Codable, Sendable {
    package var pid: Int32
    package var version: String
    package var development: Bool
    package var locked: Bool
    package var lockedOut: Bool
    package var wrongPasswords: Int
    /// Those that are available, best first.
    package var delegates: [String]
    package var keyring: KeyringStatus?
    /// Counted by the broker, since others cannot look into a process that is not dumpable.
    package var descriptors: Int
    package var connections: Int
    package var apps: [ConnectedApp]

    package init(
        pid: Int32, version: String, development: Bool, locked: Bool, lockedOut: Bool, wrongPasswords: Int,
        delegates: [String], keyring: KeyringStatus? = nil, descriptors: Int, connections: Int, apps: [ConnectedApp]
    ) {
        self.pid = pid
        self.version = version
        self.development = development
        self.locked = locked
        self.lockedOut = lockedOut
        self.wrongPasswords = wrongPasswords
        self.delegates = delegates
        self.keyring = keyring
        self.descriptors = descriptors
        self.connections = connections
        self.apps = apps
    }
}

package struct KeyringStatus: Codable, Sendable {
    package var hasPassword: Bool
    package var hasRecoveryCode: Bool

    package init(hasPassword: Bool, hasRecoveryCode: Bool) {
        self.hasPassword = hasPassword
        self.hasRecoveryCode = hasRecoveryCode
    }
}

package struct ConnectedApp: Codable, Sendable {
    package var bundleID: String
    package var pids: [Int32]
    package var holdsGroupKey: Bool
    package var connections: Int
    package var channels: Int
    /// What waits in the broker for the app to read it.
    package var queuedBytes: Int
    package var queuedDescriptors: Int
    /// What waits in the kernel.
    package var unreadBytes: Int
    /// Whether one of its sockets takes no more.
    package var queueFull: Bool

    package init(
        bundleID: String, pids: [Int32], holdsGroupKey: Bool, connections: Int, channels: Int, queuedBytes: Int,
        queuedDescriptors: Int, unreadBytes: Int, queueFull: Bool
    ) {
        self.bundleID = bundleID
        self.pids = pids
        self.holdsGroupKey = holdsGroupKey
        self.connections = connections
        self.channels = channels
        self.queuedBytes = queuedBytes
        self.queuedDescriptors = queuedDescriptors
        self.unreadBytes = unreadBytes
        self.queueFull = queueFull
    }
}
