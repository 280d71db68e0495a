import FoundationEssentials
import KineticsProtocol

/// The service that a delegate provides on sealed channels. docs/reference/protocol.md describes it.
enum DelegateProtocol {
    static let service: String = "org.appkinetics.authentication"
    static let version: String = "1"

    enum Method: String {
        /// Takes a `Petition`, and returns an `Outcome` when it is settled.
        case authenticate
        /// Takes a `Poll`, and returns the next `Step` for a process that is waiting.
        case nextStep
        /// Takes an `Answer`.
        case answer
        /// The one method of a helper of Easy Activation. It takes and returns nothing.
        case vouch
        /// Takes and returns nothing. A delegate or a helper answers it at once, whatever else it is waiting for.
        case ping
    }

    enum Intent: String, Codable {
        /// The unlock secret of the app that the broker authenticated.
        case secret
        /// Only that the home be unlocked.
        case unlock
        /// A grant, and then the unlock secret.
        case easyActivation
        case reauthenticate
        case changePassword
        case createRecoveryCode
        /// The user has the code that was offered, so the earlier ones can go.
        case confirmRecoveryCode
        case recover
        /// The person's yes to what `message` says. This and the next need the feature `approvals`.
        case approve
        /// The first use of the drop-in app at `address`.
        case approveDropIn
        /// The person's yes to `consent`.
        case consent

        var feature: Feature? {
            switch self {
            case .approve, .approveDropIn: .approvals
            case .consent: .consent
            default: nil
            }
        }
    }

    /// How a waiting process can reach a person.
    enum Reach: String, Codable {
        case nobody
        case askpass
        /// A person there can try again after a wrong password.
        case terminal
    }

    struct Petition: Codable {
        /// Names this petition in polls and answers.
        var ticket: RandomID = RandomID()
        let intent: Intent
        var reach: Reach = .nobody
        /// Whether the reach `terminal` stands for the app's own prompter. Release 0.1.0 leaves it out.
        var hasOwnPrompter: Bool?
        /// Why the app wants the user reauthenticated, or what is to be approved.
        var message: String?
        var address: String?
        var consent: ConsentRequest?
        /// No password is asked for if one was typed within so many seconds.
        var gracePeriod: Double?
        var recoveryCode: String?
        /// Whether the petitioner will confirm a new recovery code once it has shown it.
        var willConfirm: Bool?
        /// What `Outcome` gave, to confirm.
        var offer: Data?
    }

    struct Outcome: Codable {
        var secret: Data?
        var recoveryCode: String?
        /// Set where the code works beside the earlier ones until it is confirmed.
        var offer: Data?
    }

    struct Poll: Codable {
        let ticket: RandomID
    }

    /// Each step replaces the last, so one without a prompt takes a prompt away.
    struct Step: Codable {
        var prompt: Prompt?
        var number: Int = 0
        /// Nobody can be asked, so the delegate waits for `appkinetics unlock`.
        var isUnattended: Bool = false
        /// The prompt, shown elsewhere, that this process is waiting behind.
        var waitsFor: PendingPrompt?
    }

    struct Answer: Codable {
        let ticket: RandomID
        let number: Int
        /// Nil cancels.
        let text: String?
    }
}
