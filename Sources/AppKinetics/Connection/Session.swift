import KineticsCatalog
import KineticsContainer
import KineticsCrypto
import KineticsProtocol
import KineticsSystem

/// An app's standing with the broker, which outlasts any one connection and any one broker.
///
/// The async methods take the loop's lock themselves. Call the others under it.
package final class Session: @unchecked Sendable {
    private static let firstRetry: Duration = .milliseconds(5)
    private static let slowestRetry: Duration = .seconds(1)

    /// Reasons for being cut off that no reconnection would change, and that a reconnection might word less exactly.
    private static let finalRefusals: Set<AppKineticsError.Code> = [.wiped, .denied, .lockedOut, .notEntitled]

    package let loop: EventLoop
    package let bundleID: String
    let home: Home
    // Set by the initializer, so that any thread may read them. They need the session, so they cannot be constants.
    private(set) var consumer: Consumer!
    private(set) var provider: Provider!
    private(set) var events: EventBroadcaster!
    let descriptorBudget: DescriptorBudget
    /// Set while attached.
    private(set) var link: BrokerLink?
    private(set) var state: AppState?
    private(set) var endReason: AppKineticsError?
    /// Every key that the broker may have named to a peer.
    private(set) var keys: [KeyRole: KeyPair] = [:]
    package private(set) var definitions: DefinitionLibrary = DefinitionLibrary()
    /// Set once the container is open.
    var store: FileStore?
    var presence: Presence = Presence()
    var prompter: WaitingPrompter = WaitingPrompter()
    /// Whether a call may raise a prompt so that its provider can start or come to the front.
    var mayPrompt: Bool = true
    var lastActivityNote: Instant = Instant(nanoseconds: 0)
    /// Called after each change of state, and at the end.
    var observers: [() -> Void] = []

    private let viaAdminSocket: Bool
    private let instance: RandomID = RandomID()
    private var credential: Credential?
    private var attachedRole: KeyRole?
    private var spareLink: BrokerLink?
    private var driver: Task<Void, Never>?
    private var waiters: [Promise<BrokerLink>] = []
    private var definitionsRevision: Int = 0
    /// Set once the broker has been away too long for anyone to wait.
    private(set) var outage: AppKineticsError?

    /// `link` is connected, and has at most looked the app up.
    init(bundleID: String, home: Home, viaAdminSocket: Bool, link: BrokerLink, on loop: EventLoop) {
        (self.bundleID, self.home, self.viaAdminSocket, spareLink, self.loop) = (
            bundleID, home, viaAdminSocket, link, loop
        )
        descriptorBudget = DescriptorBudget(loop: loop)
        (consumer, provider, events) = (
            Consumer(session: self), Provider(session: self), EventBroadcaster(session: self)
        )
    }

    /// Proves a key, in place of any earlier one. Open channels go on.
    func prove(_ newCredential: Credential) async throws {
        loop.withLock {
            credential = newCredential
            keys[newCredential.role] = newCredential.key
            drive()
        }
        _ = try await attachedLink()
    }

    /// Asks the broker, again after a reconnection if need be, so the request must be safe to repeat.
    @discardableResult
    package func request<Request: ControlRequest>(_ request: Request) async throws -> Request.Answer {
        while true {
            let link = try await attachedLink()
            do {
                return try await link.request(request)
            } catch  where loop.withLock({ self.link !== link }) && !Task.isCancelled {
                continue
            }
        }
    }

    func announce(_ change: (inout Presence) -> Void) async throws {
        let (link, answer) = try loop.withLock {
            if let endReason { throw endReason }
            change(&presence)
            return (self.link, try self.link?.begin(Announce(presence: presence)))
        }
        // Without a link, or if it breaks now, the next attachment says the same.
        guard let link, let answer, (try? await link.patiently(answer)) != nil else {
            _ = try await attachedLink()
            return
        }
    }

    /// Ends the session for good.
    func end(because reason: AppKineticsError) {
        guard endReason == nil else { return }
        endReason = reason
        consumer.failAll(reason)
        provider.closeAll()
        release(waitersWith: .failure(reason))
        if let driver { loop.post { driver.cancel() } }
        link.take()?.close()
        spareLink.take()?.close()
        (credential, keys) = (nil, [:])
        store.take()?.close(
            because: AppKineticsError(.notAuthorized, "The container of \(bundleID) is closed. \(reason)"))
        notifyObservers()
        observers = []
    }

    // MARK: From the link

    func received(_ frame: Frame) throws {
        let header = try ChannelHeader(frame)
        channel(header.channel, isProvider: !header.isFromProvider)?.receive(frame, header: header)
    }

    func received(_ notice: ControlMessage) throws {
        switch notice.op {
        case AppState.name:
            state = try notice.content()
            drive()
            notifyObservers()
        case ChannelOpened.name:
            let opened: ChannelOpened = try notice.content()
            opened.isProvider ? provider.accept(opened) : consumer.channels[opened.channel]?.opened(opened) ?? ()
        case Resend.name:
            let resend: Resend = try notice.content()
            channel(resend.channel, isProvider: resend.isProvider)?.resend(from: resend.sequence)
        case ChannelClosed.name:
            let closed: ChannelClosed = try notice.content()
            channel(closed.channel, isProvider: closed.isProvider)?.closed(
                because: closed.error?.asOurs ?? .violation("a close without a reason"))
        default: break
        }
    }

    func lost(_ lostLink: BrokerLink, because reason: AppKineticsError) {
        guard link === lostLink else { return }
        (link, attachedRole) = (nil, nil)
        guard !Self.finalRefusals.contains(reason.code) else { return end(because: reason) }
        Log.note("\(bundleID) lost its connection to the broker: \(reason)")
        for channel in allChannels { channel.interrupt() }
        drive()
    }

    private func notifyObservers() {
        events.stateChanged()
        for observer in observers { observer() }
    }

    private var allChannels: [Channel] { Array(consumer.channels.values) + Array(provider.channels.values) }

    private func channel(_ id: ChannelID, isProvider: Bool) -> Channel? {
        isProvider ? provider.channels[id] : consumer.channels[id]
    }

    // MARK: Staying attached

    private var isUpToDate: Bool {
        link != nil && attachedRole == credential?.role && definitionsRevision == state?.definitionsRevision
    }

    private func attachedLink() async throws -> BrokerLink {
        let attached = Promise<BrokerLink>()
        try loop.withLock {
            if let failure = endReason ?? outage { throw failure }
            if let link, isUpToDate { attached.succeed(link) } else { waiters.append(attached) }
        }
        return try await attached.value
    }

    private func release(waitersWith outcome: Result<BrokerLink, any Error>) {
        for waiter in waiters { waiter.resolve(outcome) }
        waiters = []
    }

    private func drive() {
        guard driver == nil, endReason == nil, !isUpToDate else { return }
        driver = Task(executorPreference: loop) { await self.catchUp() }
    }

    /// Runs until the session is attached under its best key, or has ended.
    private func catchUp() async {
        var (delay, patience) = (Self.firstRetry, Instant.now + Limits.resumption)
        while let credential = loop.withLock({ nextCredential() }) {
            do {
                try await advance(with: credential)
                (delay, patience) = (Self.firstRetry, .now + Limits.resumption)
            } catch {
                let error = AppKineticsError(wrapping: error)
                let wasAttached = loop.withLock { state != nil }
                // A broker that is absent or busy may recover. One that refuses the app will not change its mind.
                guard
                    error.code == .brokerUnavailable || error.code == .timedOut
                        || (wasAttached && error.code == .limitExceeded)
                else {
                    return loop.withLock { end(because: error) }
                }
                if Instant.now > patience { loop.withLock { beginOutage(error) } }
                try? await loop.sleep(for: delay)
                delay = min(delay * 2, Self.slowestRetry)
            }
        }
    }

    /// Nil, with the waiters released, when there is nothing left to do.
    private func nextCredential() -> Credential? {
        guard endReason == nil else { return nil }
        guard let link, isUpToDate else { return credential }
        driver = nil
        release(waitersWith: .success(link))
        consumer.linkReady()
        return nil
    }

    private func beginOutage(_ error: AppKineticsError) {
        outage = error
        release(waitersWith: .failure(error))
        consumer.failAll(error)
        provider.closeAll()
        notifyObservers()
    }

    private func advance(with credential: Credential) async throws {
        let (known, role, revision) = loop.withLock {
            (
                self.link ?? spareLink.take().flatMap { $0.stream.isOpen ? $0 : nil }, attachedRole,
                state?.definitionsRevision ?? 0
            )
        }
        let link: BrokerLink =
            if let known { known } else {
                try await BrokerLink.connect(to: home, asAdministrator: viaAdminSocket, on: loop)
            }
        do {
            guard role != credential.role else {
                let documents = revision == 0 ? [] : try await link.request(FetchDefinitions())
                return loop.withLock {
                    (definitions, definitionsRevision) = (DefinitionLibrary(added: documents), revision)
                    consumer.forgetRoutes()
                    provider.forgetRoutes()
                }
            }
            try await credential.prove(as: bundleID, on: link)
            let answer = try loop.withLock {
                if let endReason { throw endReason }
                let resume = self.link === link ? [] : allChannels.compactMap(\.resumption)
                let answer = try link.begin(
                    Attach(instance: instance, presence: presence, resume: resume, proof: credential.proof))
                (self.link, link.session, outage) = (link, self, nil)
                return answer
            }
            _ = try await link.patiently(answer).content(Nothing.self)
            loop.withLock { if self.link === link { attachedRole = credential.role } }
        } catch {
            link.close()
            throw error
        }
    }
}
