import FoundationEssentials
import KineticsWire

/// The service that a delegate provides on sealed channels. docs/protocol.md describes it.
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
    }

    enum Intent: String, Codable {
        /// The unlock secret of the app that the broker authenticated.
        case secret
        /// Only that the home be unlocked.
        case unlock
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
        let ticket: RandomID
        let intent: Intent
        let reach: Reach
    }

    struct Outcome: Codable {
        var secret: Data?
    }

    struct Poll: Codable {
        let ticket: RandomID
    }

    /// Each step replaces the last, so one with neither field takes a prompt away.
    struct Step: Codable {
        var prompt: Prompt?
        var number: Int = 0
        /// Nobody can be asked, so the delegate waits for `appkinetics unlock`.
        var isUnattended: Bool = false
    }

    struct Answer: Codable {
        let ticket: RandomID
        let number: Int
        /// Nil cancels.
        let text: String?
    }
}
