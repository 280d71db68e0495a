import KineticsCatalog
import KineticsChannel
import KineticsProtocol
import KineticsSystem

/// What the parts of a session can subscribe to.
enum SessionChange {
    /// The broker has said how the app stands, after attaching or after a change.
    case appState(AppState)
    case definitions(DefinitionLibrary)
    case missed(EventsMissed)
    /// The broker has been away too long for anyone to wait. The next `appState` shows that it is back.
    case outage
    /// This is always the last.
    case ended(AppKineticsError)
}

/// An app's connection to the broker, which outlasts any one link and any one broker.
///
/// It decides what must be done next, and a `Connector` does it, since that means waiting.
final class BrokerConnection: LinkListener {
    enum Step {
        /// Prove the key and attach, over a new link if none is given.
        case attach(Credential, over: BrokerLink?)
        case fetchDefinitions(revision: Int, over: BrokerLink)
    }

    private typealias ConnectorTask = Task<Void, Never>

    /// A connector runs in exactly those states that hold its task.
    private enum State {
        /// The link has at most looked the app up, and no key has been given to prove.
        case anonymous(BrokerLink)
        /// No link is attached, and requests wait for one. `spare` is the anonymous link, until the connector takes it.
        case connecting(ConnectorTask, spare: BrokerLink?)
        /// No link has been attached for so long that requests fail at once. The connector goes on trying.
        case unavailable(ConnectorTask, AppKineticsError)
        /// The link carries channels, but the best key or the latest definitions are still to come. `role` is that of
        /// the key which the broker has accepted on this link, if any.
        case catchingUp(ConnectorTask, BrokerLink, role: KeyRole?)
        /// Nothing is left to do.
        case attached(BrokerLink, role: KeyRole)
        /// The app was closed, or the broker will not have it. No state follows.
        case ended(AppKineticsError)
    }

    /// Reasons for being cut off that no reconnection would change, and that a reconnection might word less exactly.
    private static let finalRefusals: Set<AppKineticsError.Code> = [.wiped, .denied, .lockedOut, .notEntitled]

    /// The latest that any broker has sent.
    private(set) var appState: AppState?
    /// What the latest broker has offered. It is nil for one of version 1.
    private(set) var brokerFeatures: [Feature]?
    private(set) var presence: Presence
    let frontNotices: Changes<ComeToFront> = Changes()

    private let features: [Feature]
    private let channels: ChannelSet
    private let connector: Connector
    private let instance: RandomID = RandomID()
    private let changes: Changes<SessionChange> = Changes()
    private var state: State
    private var credential: Credential?
    private var definitionsRevision: Int = 0
    private var waiters: [Promise<BrokerLink>] = []
    /// Kept to end the connector's pause between two attempts.
    private var hurry: Promise<Void>?

    init(over link: BrokerLink, presence: Presence, features: [Feature], channels: ChannelSet, connector: Connector) {
        self.presence = presence
        self.features = features
        self.channels = channels
        self.connector = connector
        state = .anonymous(link)
        channels.relayWanted.subscribe(self) { connection, _ in connection.hurry.take()?.succeed(()) }
    }

    /// The link that carries the channels.
    var link: BrokerLink? {
        switch state {
        case .catchingUp(_, let link, _), .attached(let link, _): link
        case .anonymous, .connecting, .unavailable, .ended: nil
        }
    }

    var endReason: AppKineticsError? {
        guard case .ended(let reason) = state else { return nil }
        return reason
    }

    private var connectorTask: ConnectorTask? {
        switch state {
        case .connecting(let task, _), .unavailable(let task, _), .catchingUp(let task, _, _): task
        case .anonymous, .attached, .ended: nil
        }
    }

    // MARK: For the other parts

    /// The handler hears at once of the end, or else of the app's state if that is known. It is kept until the end.
    @discardableResult
    func subscribe(_ handler: @escaping (SessionChange) -> Void) -> (any Cancellable)? {
        if let endReason {
            handler(.ended(endReason))
            return nil
        }
        let subscription = changes.subscribe(handler)
        if let appState { handler(.appState(appState)) }
        return subscription
    }

    /// Has a key proved in place of any earlier one. Open channels go on.
    func use(_ newCredential: Credential) {
        guard endReason == nil else { return }
        credential = newCredential
        channels.add(newCredential.key, for: newCredential.role)
        catchUpIfNeeded()
    }

    /// It is kept once a link is attached under the best key, and has the latest definitions.
    func whenAttached() -> Promise<BrokerLink> {
        let attached = Promise<BrokerLink>()
        switch state {
        case .attached(let link, _): attached.succeed(link)
        case .unavailable(_, let reason), .ended(let reason): attached.fail(reason)
        case .anonymous, .connecting, .catchingUp: waiters.append(attached)
        }
        return attached
    }

    /// Returns the broker's answer to come, or nil without a link. The next `Attach` then says the same.
    func beginAnnouncing(_ newPresence: Presence) throws -> Promise<ControlMessage>? {
        presence = newPresence
        return try link?.state.value.begin(Announce(presence: presence))
    }

    /// Like `beginAnnouncing`, for a caller that does not wait for the broker.
    func announce(_ newPresence: Presence) {
        presence = newPresence
        notify(Announce(presence: presence))
    }

    /// The notice is dropped while there is no link.
    func notify(_ notice: some Notice) { link?.state.value.stream.notify(notice) }

    func end(because reason: AppKineticsError) {
        let openLink: BrokerLink?
        switch state {
        case .ended: return
        case .anonymous(let link), .catchingUp(_, let link, _), .attached(let link, _): openLink = link
        case .connecting(_, let spare): openLink = spare
        case .unavailable: openLink = nil
        }
        if let connectorTask { LoopTask(connectorTask, on: connector.loop).cancel() }
        state = .ended(reason)
        credential = nil
        // The channels go before the link, over which they tell their peers.
        channels.stop(because: reason)
        releaseWaiters(with: .failure(reason))
        openLink?.close()
        changes.report(.ended(reason))
        changes.removeAll()
    }

    // MARK: LinkListener

    func received(_ frame: Frame) throws { try channels.receive(frame) }

    func received(_ notice: ControlMessage, descriptors: [Descriptor]) throws {
        switch notice.op {
        case AppState.name:
            let newState: AppState = try notice.content()
            appState = newState
            catchUpIfNeeded()
            changes.report(.appState(newState))
        case EventsMissed.name: changes.report(.missed(try notice.content()))
        case ComeToFront.name: frontNotices.report(try notice.content())
        default: try channels.receive(notice, descriptors: descriptors)
        }
    }

    func linkEnded(because reason: AppKineticsError) {
        guard link != nil else { return }
        if Self.finalRefusals.contains(reason.code) {
            end(because: reason)
            return
        }
        Log.note("\(connector.bundleID) lost its connection to the broker: \(reason)")
        state = .connecting(connectorTask ?? connector.start(for: self), spare: nil)
        channels.relayLost()
    }

    // MARK: For the connector

    /// Nil when the connector must stop.
    func nextStep() -> Step? {
        guard let credential else { return nil }
        switch state {
        case .anonymous, .attached, .ended: return nil
        case .unavailable: return .attach(credential, over: nil)
        case .connecting(let task, let spare):
            state = .connecting(task, spare: nil)
            return .attach(credential, over: spare?.state.value.stream.isOpen == true ? spare : nil)
        case .catchingUp(_, let link, let role):
            if role != credential.role { return .attach(credential, over: link) }
            if let revision = missingDefinitions { return .fetchDefinitions(revision: revision, over: link) }
            state = .attached(link, role: credential.role)
            releaseWaiters(with: .success(link))
            channels.attached()
            return nil
        }
    }

    /// Sends `Attach` over a link on which the key has been proved. The link carries the channels from here on.
    func beginAttaching(over provenLink: BrokerLink, with credential: Credential) throws -> Promise<ControlMessage> {
        guard let connectorTask else { throw endReason ?? AppKineticsError(wrapping: CancellationError()) }
        let isNew = link !== provenLink
        var attach = Attach(
            instance: instance, presence: presence, resume: isNew ? channels.resumptions : [], proof: credential.proof)
        attach.features = features.isEmpty ? nil : features
        attach.library = Product.version
        let linkState = provenLink.state.value
        let answer = try linkState.begin(attach)
        if isNew {
            state = .catchingUp(connectorTask, provenLink, role: nil)
            linkState.listener = self
            let display = provenLink.isAdministrator ? OpenChannel.ownDisplay : nil
            channels.attaching(to: ChannelContext.Relay(transport: linkState.stream, display: display))
        }
        return answer
    }

    func attached(over provenLink: BrokerLink, as role: KeyRole, brokerFeatures offered: [Feature]?) {
        guard case .catchingUp(let task, let link, _) = state, link === provenLink else { return }
        state = .catchingUp(task, link, role: role)
        brokerFeatures = offered
        if offered?.contains(.topics) != true { channels.endTopics(because: Feature.topics.missingInBroker) }
    }

    func fetched(_ definitions: DefinitionLibrary, revision: Int) {
        definitionsRevision = revision
        changes.report(.definitions(definitions))
    }

    /// It is kept if the next attempt should not wait.
    func whenWanted() -> Promise<Void> {
        let wanted = Promise<Void>()
        hurry = wanted
        return wanted
    }

    func beginOutage(because reason: AppKineticsError) {
        guard link == nil, let connectorTask else { return }
        state = .unavailable(connectorTask, reason)
        releaseWaiters(with: .failure(reason))
        channels.giveUp(because: reason)
        changes.report(.outage)
    }

    /// The revision that the broker has, if this process has another.
    private var missingDefinitions: Int? {
        guard let revision = appState?.definitionsRevision, revision != definitionsRevision else { return nil }
        return revision
    }

    private func catchUpIfNeeded() {
        switch state {
        case .anonymous(let link): state = .connecting(connector.start(for: self), spare: link)
        case .attached(let link, let role) where role != credential?.role || missingDefinitions != nil:
            state = .catchingUp(connector.start(for: self), link, role: role)
        default: break
        }
    }

    private func releaseWaiters(with outcome: Result<BrokerLink, any Error>) {
        for waiter in waiters { waiter.resolve(outcome) }
        waiters = []
    }
}
