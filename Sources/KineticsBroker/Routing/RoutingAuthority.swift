import KineticsModel
import KineticsProtocol
import KineticsSystem

/// All that routing has to ask of the registry, the policy and the lock. `Gatekeeper` is the real one.
protocol RoutingAuthority: AnyObject {
    var changes: Changes<AuthorityChange> { get }
    /// Do not keep it: it is of one moment.
    var access: AccessDecision { get }
    /// Throws where a launched process of the app could not open its container without a prompt.
    func checkCanStart(_ app: AppRecord, for purpose: ChannelPurpose) throws
    /// Nil unless that process has subscribed, here or at the last broker.
    func destination(ofSubscriber endpoint: Endpoint) -> Destination?
    /// Why the receiver may not come to the front now. If it may, that counts as the user's activity. Nil for
    /// `sender` stands for the user.
    func admitForeground(of receiver: Connection, on purpose: ChannelPurpose, for sender: Connection?)
        -> AppKineticsError.Code?
    /// The delegate or helper for unlock traffic.
    func destination(ofUnlocking opening: Relay.Opening, from caller: Connection) throws -> Destination
    func checkUnlocking(_ purpose: ChannelPurpose, from consumer: Connection, to provider: Connection) throws
}

enum AuthorityChange {
    case app(bundleID: String)
    case policy
    /// The home has been locked or unlocked.
    case lock
    /// Who is the delegate, or whether it holds the group key.
    case delegation
    /// A subscriber of the last broker's is back, or has been given up.
    case subscriber
}

enum Destination {
    case process(Connection)
    case launch(bundleID: String)
    /// A process of that app is on its way back from a broker restart, and no other will do.
    case returning(bundleID: String)
}
