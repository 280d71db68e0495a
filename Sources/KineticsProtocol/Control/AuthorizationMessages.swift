import FoundationEssentials
import KineticsModel

/// Puts off the idle lock.
package struct NoteActivity: ControlRequest {
    package static let name: String = "noteActivity"

    package init() {}
}

/// Fails with the reason why this process may not show a screen now.
package struct CheckScreen: ControlRequest {
    package static let name: String = "checkScreen"

    package var screen: String
    /// True where the process was opened by Background Authorize, and nobody has given the password since.
    package var isInBackground: Bool?

    package init(screen: String) {
        self.screen = screen
    }
}

package struct FetchEntitlement: ControlRequest {
    package typealias Answer = [Version]
    package static let name: String = "entitlement"

    package var id: String

    package init(id: String) {
        self.id = id
    }
}

package struct SetOwnBlock: ControlRequest {
    package static let name: String = "setBlock"

    package var id: String
    /// Nil lifts the block.
    package var text: String?

    package init(id: String, text: String? = nil) {
        self.id = id
        self.text = text
    }
}

/// Locks the app as the console would.
package struct LockSelf: ControlRequest {
    package static let name: String = "lockSelf"

    package init() {}
}

/// The key for the container's second slot.
package struct IssueBackgroundKey: ControlRequest {
    package typealias Answer = Data
    package static let name: String = "issueBackgroundKey"

    package init() {}
}

/// The same key, for a process that starts while the home is locked.
package struct ReleaseBackgroundKey: ControlRequest {
    package typealias Answer = Data
    package static let name: String = "releaseBackgroundKey"

    package init() {}
}

/// A command has used an app's files, which belongs in the audit log. It needs the feature `control`.
package struct NoteFileUse: ControlRequest {
    package enum Kind: String, Codable, Sendable { case read, change }

    package static let name: String = "noteFileUse"

    package var kind: Kind
    /// The verb or operation. No file is named, since names are confidential and the log is not sealed.
    package var operation: String

    package init(_ kind: Kind, by operation: String) {
        self.kind = kind
        self.operation = operation
    }
}
