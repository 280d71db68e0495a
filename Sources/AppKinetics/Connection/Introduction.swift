import FoundationEssentials
import KineticsProtocol
import KineticsSystem

/// What a process tells the broker about which app it is.
///
/// It only reads the environment, since the library may be loaded into a process that has threads of its own.
struct Introduction: Sendable {
    /// Nil leaves it to the broker.
    private(set) var bundleID: String?
    /// Whether the broker may find that the name was meant for another process.
    private(set) var isFromEnvironment: Bool = false
    private var isInherited: Bool = false
    private var ticket: Data?

    /// A ticket is not passed on, so a launched program has one and its children do not.
    var hasTicket: Bool { ticket != nil }

    /// `chosen` is the app that the program's own code names.
    init(naming chosen: String?) {
        let held: LaunchTicket? = try? TicketFile.claimed?.decodeCBOR()
        bundleID = chosen ?? Environment[LaunchEnvironment.app] ?? held?.bundleID
        guard let bundleID else { return }
        if let held, held.bundleID == bundleID {
            ticket = held.proof
        } else {
            isFromEnvironment = chosen == nil
            isInherited = Environment[LaunchEnvironment.startedAs] == bundleID
        }
    }

    /// The same once the broker has answered the look-up.
    func settled(by welcome: Welcome) -> Introduction {
        guard bundleID == nil || isFromEnvironment else { return self }
        var settled = self
        settled.bundleID = welcome.bundleID ?? bundleID
        settled.isFromEnvironment = false
        settled.isInherited = isInherited && settled.bundleID == bundleID
        return settled
    }

    func hello(role: KeyRole, publicKey: Data? = nil) -> Hello {
        // The agent is in no registry, so there is nothing to look up.
        if role == .anonymous, bundleID == Product.agentID, !isFromEnvironment { return Hello(role: role) }
        var hello = Hello(role: role, bundleID: bundleID, publicKey: publicKey)
        if role == .activation || role == .identity { hello.ticket = ticket }
        if isFromEnvironment { hello.isFromEnvironment = true }
        if isInherited { hello.isInherited = true }
        return hello
    }
}
