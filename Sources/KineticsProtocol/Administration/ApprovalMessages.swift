/// Checks a registration without making it, and says what the person would have to approve.
package struct PreviewApp: ControlRequest {
    package typealias Answer = AppPreview
    package static let name: String = "previewApp"

    package var request: RegisterApp

    package init(_ request: RegisterApp) {
        self.request = request
    }
}

package struct AppPreview: Codable, Sendable {
    /// Nil where the app is activated, and gains nothing.
    package var question: String?
    /// Who has activated it.
    package var user: String?
    /// Whose app a new one should be. Nil where the home has several users.
    package var usualUser: String?

    package init(question: String?, user: String?, usualUser: String?) {
        self.question = question
        self.user = user
        self.usualUser = usualUser
    }
}

/// For the delegate: what to ask the person before a drop-in app's first use.
package struct FetchApproval: ControlRequest {
    package typealias Answer = WantedApproval
    package static let name: String = "approval"

    package var address: String

    package init(address: String) {
        self.address = address
    }
}

package struct WantedApproval: Codable, Sendable {
    package var bundleID: String
    /// Nil where there is nothing to ask.
    package var question: String?

    package init(bundleID: String, question: String?) {
        self.bundleID = bundleID
        self.question = question
    }
}

/// From the delegate. It fails unless the app would still get the question that the person has answered.
package struct GrantApproval: ControlRequest {
    package static let name: String = "grantApproval"

    package var approval: WantedApproval
    /// The app that wants to call it, whose user it gets.
    package var requester: String

    package init(_ approval: WantedApproval, requester: String) {
        self.approval = approval
        self.requester = requester
    }
}

/// Has the broker read the installed app files again, and answers with what is wrong.
package struct CheckDropIns: ControlRequest {
    package typealias Answer = [DropInTrouble]
    package static let name: String = "checkDropIns"

    package init() {}
}

package struct DropInTrouble: Codable, Hashable, Sendable {
    /// False where the file is sound, but is not or not wholly in force.
    package var isFault: Bool
    package var message: String
    package var fix: String

    package init(isFault: Bool, message: String, fix: String) {
        self.isFault = isFault
        self.message = message
        self.fix = fix
    }
}
