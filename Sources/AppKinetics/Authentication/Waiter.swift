import KineticsProtocol

/// A process that waits for a dialogue of the delegate's, and may be able to put its questions to the person.
struct Waiter: Sendable {
    /// A petition, known by its channel too, so that no other app can answer for it.
    struct Ticket: Hashable {
        let channel: ChannelID
        let id: RandomID
    }

    /// What it asks the person with.
    enum Means { case nothing, askpass, terminal, ownPrompter }

    /// Where its prompts appear. One place shows one prompt at a time.
    enum Place: Hashable {
        /// The processes of a shell's job, such as a pipeline, share its terminal.
        case job(processGroup: Int32)
        case session(instance: RandomID)
    }

    let ticket: Ticket
    let bundleID: String
    let means: Means
    let place: Place
    var pid: Int32 = 0
    /// Whether it came by the admin socket. An app on the app socket may be sandboxed, and does not speak for the user.
    var isCommandLine: Bool = false
    /// Whether it is a command that acts for no app, such as `appkinetics passwd`.
    var isPerson: Bool = false
    /// Whether it is `appkinetics unlock`, which is run for the very purpose of answering.
    var isVolunteer: Bool = false
    /// Whether its app is. That may be one whose `serve` is the command line.
    var isSandboxed: Bool = false
    /// The variables that say where pinentry should appear for it.
    var display: [String: String] = [:]

    /// The app that answers for what this waiter supplies, and whose share of the password tries it spends.
    ///
    /// It is nil only where the broker vouches that the person is behind the answer: a command that acts for no app,
    /// or the command line on a terminal. An app on the app socket could claim a terminal that it does not have.
    var answeringApp: String? {
        let isTypedByPerson = isPerson || (isCommandLine && means == .terminal)
        return isTypedByPerson ? nil : bundleID
    }

    /// The command line speaks for the user, whether it asks on a terminal or through the user's askpass program. An
    /// app's cancellation may have no person behind it.
    var cancelsForAll: Bool { isCommandLine && means != .ownPrompter }
}

extension Waiter {
    init(_ petition: DelegateProtocol.Petition, from peer: Peer, on channel: ChannelID) {
        ticket = Ticket(channel: channel, id: petition.ticket)
        bundleID = peer.endpoint.bundleID
        pid = peer.endpoint.process.pid
        // The broker gives a display, even an empty one, only for a consumer on the admin socket.
        isCommandLine = peer.display != nil
        display = peer.display ?? [:]
        isSandboxed = peer.isSandboxed == true
        isPerson = peer.role == .agent
        isVolunteer = isPerson && petition.intent == .unlock
        // Release 0.1.0 does not say which it has. Its command line has no prompter, and its apps may.
        let hasOwnPrompter = petition.hasOwnPrompter ?? !isCommandLine
        // Whatever a process in a sandbox says it has, it gets no prompt.
        let reach = isSandboxed && !isCommandLine ? .nobody : petition.reach
        means =
            switch reach {
            case .nobody: .nothing
            case .askpass: .askpass
            case .terminal: hasOwnPrompter ? .ownPrompter : .terminal
            }
        let mayUseTerminal = reach == .terminal && petition.hasOwnPrompter != true
        if mayUseTerminal, let group = peer.endpoint.process.group {
            place = .job(processGroup: group)
        } else {
            place = .session(instance: peer.endpoint.instance)
        }
    }
}
