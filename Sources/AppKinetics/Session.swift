import KineticsChannel
import KineticsContainer
import KineticsProtocol
import KineticsSystem
import KineticsTransport

/// Puts together the parts of one app in this process, and stops them. No part holds the session.
package final class Session: Sendable {
    struct Settings {
        let bundleID: String
        let introduction: Introduction
        let home: Home
        let viaAdminSocket: Bool
        let isResident: Bool
        let features: [Feature]
        let prompter: WaitingPrompter
        /// Whether a call may raise a prompt so that its provider can start or come to the front.
        let mayPrompt: Bool
    }

    /// How long cancelled handlers get to clean up.
    private static let cleanUpPeriod: Duration = .seconds(2)

    package let loop: EventLoop
    package let broker: BrokerClient
    let settings: Settings
    let routes: LoopBound<RouteTable>
    let events: LoopBound<EventBroadcaster>
    let calls: Calls
    let provider: LoopBound<Provider>
    let handlers: LoopBound<HandlerTable>
    let publisher: LoopBound<Publisher>
    let mailboxes: LoopBound<Mailboxes>
    let foregroundRequests: ForegroundRequests
    let attachments: AttachmentPreparer
    let failures: UnheardFailures

    /// `link` is connected, and has at most looked the app up.
    init(_ settings: Settings, options: AuthorizationOptions, over link: BrokerLink, on loop: EventLoop) {
        self.settings = settings
        self.loop = loop
        let context = ChannelContext(
            bundleID: settings.bundleID, scheduler: loop, descriptorBudget: DescriptorBudget(on: loop),
            isStopped: { $0.process.isStopped == true }, log: { Log.note($0) },
            makeLane: { socket, notice in
                // The peer can leave descriptors in it that are slow to close.
                socket.closeOnWorker()
                guard !Workers.isDiscardingBackedUp else { return nil }
                let permit = notice.isProvider ? LanePermit(notice.permit, in: settings.home) : nil
                return StreamLane(socket, permit: permit, on: loop)
            })
        let channels = ChannelSet(context: context)
        let connector = Connector(
            bundleID: settings.bundleID, introduction: settings.introduction, home: settings.home,
            viaAdminSocket: settings.viaAdminSocket, loop: loop)
        let connection = BrokerConnection(
            over: link, presence: Presence(isResident: settings.isResident), features: settings.features,
            channels: channels, connector: connector)
        broker = BrokerClient(connection: LoopBound(connection, on: loop))
        routes = LoopBound(RouteTable(), on: loop)
        events = LoopBound(EventBroadcaster(on: loop), on: loop)
        calls = Calls(consumer: LoopBound(channels.consumer, on: loop), routes: routes, events: events)
        provider = LoopBound(channels.provider, on: loop)
        publisher = LoopBound(channels.publisher, on: loop)
        mailboxes = LoopBound(Mailboxes(of: settings.bundleID, isResident: settings.isResident), on: loop)
        foregroundRequests = ForegroundRequests(events: events)
        handlers = LoopBound(HandlerTable(of: settings.bundleID, foreground: foregroundRequests, on: loop), on: loop)
        attachments = AttachmentPreparer(broker: broker)
        failures = UnheardFailures(bundleID: settings.bundleID, home: settings.home)

        loop.withLock {
            connection.subscribe(routes.value.apply)
            connection.subscribe(handlers.value.apply)
            connection.subscribe(events.value.apply)
            connection.frontNotices.subscribe(events.value) { events, notice in
                events.relay(Event(kind: .foregroundRequested, activationToken: notice.activationToken))
            }
            connection.subscribe(mailboxes.value.apply)
            connection.subscribe(StreamWarden(provider: channels.provider, broker: broker).apply)
            let tasks = HandlerTasks(attachments: attachments, failures: failures, on: loop)
            connection.subscribe(tasks.apply)
            let parts = HandlerRunner.Parts(
                handlers: handlers.value, routes: routes.value, events: events.value, tasks: tasks,
                attachments: attachments, loop: loop)
            channels.provider.makeRunner = { [mailboxes = mailboxes.value] channel in
                guard channel.purpose == .topic else { return HandlerRunner(for: channel, using: parts) }
                return EventRunner(for: channel, mailboxes: mailboxes, routes: parts.routes)
            }
            let delegate = Delegate(
                bundleID: settings.bundleID, home: settings.home, broker: broker, provider: provider, options: options)
            handlers.value.delegateHandler = { try await delegate.handle($0) }
            if settings.mayPrompt { channels.consumer.unlocker = delegateClient }
        }
    }

    var delegateClient: DelegateClient {
        DelegateClient(bundleID: settings.bundleID, calls: calls, broker: broker, prompter: settings.prompter)
    }

    /// Adds the app's container, which is closed when the session ends. The process keeps its secrecy until then.
    func open(_ store: FileStore, keeping secrecy: Secrecy) -> SecureFiles {
        let bundleID = settings.bundleID
        attachments.use(store)
        broker.subscribe { [attachments] change in
            guard case .ended(let reason) = change else { return }
            attachments.use(nil)
            store.close(because: AppKineticsError(.notAuthorized, "The container of \(bundleID) is closed. \(reason)"))
            withExtendedLifetime(secrecy) {}
        }
        return SecureFiles(store: store, bundleID: bundleID) { [broker] in broker.appState?.configuration }
    }

    // MARK: Stopping

    /// Lets running handlers finish for so long, and then ends.
    func close(gracePeriod: Duration) async {
        retire()
        try? await waitUntilSettled(atMost: gracePeriod)
        await stopPublishing()
        end(because: closure)
        try? await waitUntilSettled(atMost: Self.cleanUpPeriod)
    }

    private var closure: AppKineticsError { AppKineticsError(.cancelled, "\(settings.bundleID) has been closed.") }

    /// The broker must have the count of undelivered events before this process hangs up. Any answer shows that it has.
    private func stopPublishing() async {
        guard publisher.withLock({ $0.stop() }) else { return }
        try? await loop.withTimeout(Self.cleanUpPeriod) { [broker] in try await broker.announce { _ in } }
    }

    /// Tells the broker, and then the consumers, to take their requests elsewhere.
    func retire() {
        loop.withLock {
            broker.connection.value.announce(Presence())
            handlers.value.endStartUp()
            provider.value.retire()
            mailboxes.value.end(because: closure)
        }
    }

    /// Waits until every handler has returned, and every consumer has confirmed what it was sent or been given up on.
    func waitUntilSettled(atMost limit: Duration?) async throws {
        let settled = Promise<Void>()
        let subscription = provider.withLock { provider in
            let check = { if provider.isSettled { settled.succeed(()) } }
            check()
            return provider.progress.subscribe(check)
        }
        defer { loop.withLock { subscription.cancel() } }
        try await loop.withTimeout(limit) { try await settled.value }
    }

    /// Ends every part at once, and for good.
    func end(because reason: AppKineticsError) { broker.connection.withLock { $0.end(because: reason) } }
}

extension DescriptorBudget {
    fileprivate convenience init(on loop: EventLoop) {
        self.init { budget, requester in
            let bound = LoopBound(budget, on: loop)
            return DescriptorLease { bound.post { $0.release(for: requester) } }
        }
    }
}
