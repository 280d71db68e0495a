import KineticsModel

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
    package var unfinishedWork: UnfinishedWork?
    /// A broker of version 1 leaves it out.
    package var topics: [TopicStatus]?
    package var prompts: [PendingPrompt]?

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

package struct TopicStatus: Codable, Sendable {
    package var topic: String
    /// The apps that have a subscribed process.
    package var subscribers: [String]
    /// The apps that are launched for its events.
    package var registered: [String]

    package init(topic: String, subscribers: [String], registered: [String]) {
        self.topic = topic
        self.subscribers = subscribers
        self.registered = registered
    }
}

/// A reset or wipe that the broker has begun and cannot finish.
package struct UnfinishedWork: Codable, Sendable {
    package var cause: String
    package var fix: String

    package init(cause: String, fix: String) {
        self.cause = cause
        self.fix = fix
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
    /// How many of those have a lane. A broker of version 1 leaves it out.
    package var lanes: Int?
    /// What waits in the broker for the app to read it.
    package var queuedBytes: Int
    package var queuedDescriptors: Int
    /// What waits in the kernel.
    package var unreadBytes: Int
    /// Whether one of its sockets takes no more.
    package var queueFull: Bool
    /// The apps whose share of this one's handlers is full. It is left out where there are none.
    package var fullCallers: [String]?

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

/// Writes a consistent copy of the registry into a folder.
package struct CopyRegistry: ControlRequest {
    package static let name: String = "copyRegistry"
    package static let mayTakeLong: Bool = true

    package var folder: String

    package init(folder: String) {
        self.folder = folder
    }
}

/// Has the broker take over the restore that this command has prepared, and then reload.
package struct CommitRestore: ControlRequest {
    package static let name: String = "commitRestore"

    package init() {}
}

/// Has the broker stop and start again within its process, as a restore needs.
package struct Reload: ControlRequest {
    package static let name: String = "reload"

    package init() {}
}
