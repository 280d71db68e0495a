import FoundationEssentials
import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Opens, relays and closes channels.
final class Router {
    unowned let broker: Broker
    var relays: [ChannelID: Relay] = [:]
    var absences: [Endpoint: Absence] = [:]
    // Needed for every frame, and cheaper to reach than through an unowned reference.
    private let clients: Clients
    private let monitor: Monitor

    init(broker: Broker) { (self.broker, clients, monitor) = (broker, broker.clients, broker.monitor) }

    private var directory: Directory { Directory(broker: broker) }

    func stop() {
        for relay in relays.values { forget(relay) }
        absences = [:]
    }

    // MARK: Relaying

    func relay(_ frame: Frame, from sender: Connection) throws {
        let header = try ChannelHeader(frame)
        guard let relay = relays[header.channel] else {
            // Frames may cross a close.
            guard sender.endpoint != nil else { throw AppKineticsError.violation("a channel frame before attaching") }
            return
        }
        let (source, target) = (
            relay.end(isProvider: header.isFromProvider), relay.end(isProvider: !header.isFromProvider)
        )
        guard source.connection === sender, let receiver = target.connection else { return }
        let account = receiver.account
        // Once any sender waits for room, all do, or the fastest would take each bit as it came free.
        let hasRoom =
            (account.starved.isEmpty || header.kind == .handshake)
            && account.usage.hasRoom(forDescriptors: frame.descriptors.count, within: clients.total)
        switch source.flow.offered(header.sequence, readerHasRoom: hasRoom) {
        case .pass: target.flow.wasAcknowledged(upTo: header.acknowledged)
        case .ignore: return
        case .starve:
            // A handshake is not kept by its sender.
            guard header.kind != .handshake else { return close(relay, because: Self.overloaded(receiver)) }
            account.starved.insert(source)
            return
        }
        var mark = header.kind.isRequest ? try mark(for: header.route(in: frame), on: relay) : 0
        if header.wantsForeground, mark == 0 { mark = foregroundMark(to: receiver, on: relay) }
        if monitor.isActive { monitor.observe(frame, header: header, isRefused: mark != 0, on: relay) }
        let stream = receiver.stream
        stream.send(frame.bytes, descriptors: frame.descriptors, mark: mark)
        // The flush at the end of this turn usually takes it all, and settles the account in any case.
        if stream.isBlocked || stream.queuedBytes > Frame.maximumSize || !frame.descriptors.isEmpty {
            receiver.updateUsage()
        }
        if stream.isBlocked, header.kind.isWindowed,
            !source.flow.queued(
                header.sequence, size: frame.bytes.count, endingAt: stream.endPosition, written: stream.writtenBytes)
        {
            throw AppKineticsError(
                .limitExceeded, "\(sender.bundleID ?? "A client") sent more on a channel than its credit allows.")
        }
    }

    /// A refused request is forwarded all the same, marked, so that the channel's sequence has no gap.
    private func mark(for bytes: UnsafeRawBufferPointer, on relay: Relay) throws -> UInt8 {
        if let verdict = relay.verdict, verdict.route.matches(bytes) { return verdict.mark }
        let rules = broker.policies.policy.access
        var mark: UInt8 = 0
        if !rules.isEmpty, !relay.purpose.isUnlockTraffic, let consumer = relay.consumer.connection?.bundleID,
            let provider = relay.provider.connection?.bundleID,
            case let route = try Route(bytes: bytes), let code = rules.refusal(of: route, from: consumer, to: provider)
        {
            mark = UInt8(code.rawValue)
            broker.audit.record(
                .refused, app: consumer, AccessRules.error(numbered: code.rawValue, for: route, from: consumer).message)
        }
        relay.verdict = (Array(bytes), mark)
        return mark
    }

    /// Coming to the front needs the user to be there, and shows that they are.
    private func foregroundMark(to receiver: Connection, on relay: Relay) -> UInt8 {
        if relay.purpose.isUnlockTraffic || broker.lock.isIdleLocked || broker.lock.isOverdue {
            return UInt8(AppKineticsError.Code.locked.rawValue)
        }
        if receiver.bundleID.flatMap({ broker.registry.apps[$0] })?.standing.isBlocked == true {
            return UInt8(AppKineticsError.Code.blocked.rawValue)
        }
        broker.lock.noteActivity()
        return 0
    }

    /// Asks for dropped frames again, once the app has read most of what was queued.
    func feedStarved(of account: Account) {
        guard account.usage.outputBytes <= Limits.windowBytes,
            account.usage.queuedDescriptors <= Limits.descriptorsPerFrame,
            account.usage.hasRoom(forDescriptors: Limits.descriptorsPerFrame, within: clients.total)
        else { return }
        let starved = account.starved
        account.starved = []
        for source in starved {
            guard let sequence = source.flow.droppedFrom else { continue }
            source.connection?.send(Resend(channel: source.relay.id, isProvider: source.isProvider, sequence: sequence))
        }
    }

    // MARK: Opening

    func open(_ request: OpenChannel, for consumer: Connection) throws {
        guard relays[request.channel] == nil else { throw AppKineticsError.violation("a channel ID that is in use") }
        guard let relay = makeRelay(request.channel, purpose: request.purpose, for: consumer, isProvider: false) else {
            return
        }
        guard [request.address, request.method].allSatisfy({ $0?.utf8.count ?? 0 <= Identifier.maximumLength }) else {
            let message = "An address or a method has \(Identifier.maximumLength) bytes at most. Check the name."
            return close(relay, because: AppKineticsError(.invalidArgument, message))
        }
        (relay.request, relay.address) = (request, request.address)
        if !consumer.isAdmin { relay.request?.display = nil }
        tryOpening(relay)
    }

    /// Nil, after telling the client, where its app has too many.
    func makeRelay(_ id: ChannelID, purpose: ChannelPurpose, for connection: Connection, isProvider: Bool) -> Relay? {
        let relay = Relay(id: id, purpose: purpose)
        relays[id] = relay
        relay.end(isProvider: isProvider).bind(to: connection)
        return isProvider || keepsWithinLimit(relay, of: connection) ? relay : nil
    }

    /// Closes the channel that a consumer has just bound, if it is one too many.
    func keepsWithinLimit(_ relay: Relay, of consumer: Connection) -> Bool {
        guard consumer.account.channels > Limits.channelsPerApp else { return true }
        close(
            relay,
            because: AppKineticsError(
                .limitExceeded,
                "\(consumer.bundleID ?? "This app") already has \(Limits.channelsPerApp) channels, which is the limit. Close some of its processes."
            ))
        return false
    }

    func retryOpens(waitingFor bundleID: String) {
        for id in broker.launcher.waiters(for: bundleID) {
            if let relay = relays[id] { tryOpening(relay) }
        }
    }

    func launchFailed(for waiters: [ChannelID], _ error: AppKineticsError) {
        for relay in waiters.compactMap({ relays[$0] }) {
            guard relay.purpose == .authentication, let delegate = relay.awaitedApp.take() else {
                close(
                    relay,
                    because: relay.purpose == .activation ? AppKineticsError(.helperUnavailable, error.message) : error)
                continue
            }
            relay.failedLaunches[delegate] = error
            tryOpening(relay)
        }
    }

    private func tryOpening(_ relay: Relay) {
        guard let request = relay.request, let consumer = relay.consumer.connection else { return }
        do {
            switch try directory.destination(of: request, from: consumer, failedLaunches: relay.failedLaunches) {
            case .process(let provider): try connect(relay, consumer: consumer, provider: provider)
            case .launch(let bundleID):
                if relay.awaitedApp != bundleID { stopWaiting(relay) }
                relay.awaitedApp = bundleID
                broker.launcher.request(
                    bundleID, for: relay.id,
                    occasion: LaunchPlan.Occasion(
                        display: request.display ?? [:], isForUnlocking: relay.purpose.isUnlockTraffic))
            }
        } catch {
            let error = AppKineticsError(wrapping: error)
            if error.code != .locked { broker.audit.record(.refused, app: consumer.bundleID, error.message) }
            close(relay, because: error)
        }
    }

    private func connect(_ relay: Relay, consumer: Connection, provider: Connection) throws {
        guard provider.account.usage.hasRoom(forDescriptors: 0, within: clients.total) else {
            throw Self.overloaded(provider)
        }
        guard var asking = peer(consumer), let answering = peer(provider) else { return }
        if relay.purpose == .authentication, consumer.isAdmin { asking.display = relay.request?.display ?? [:] }
        stopWaiting(relay)
        relay.request = nil
        relay.provider.bind(to: provider)
        provider.send(
            ChannelOpened(
                channel: relay.id, purpose: relay.purpose, isProvider: true, ownRole: answering.role, peer: asking))
        consumer.send(
            ChannelOpened(
                channel: relay.id, purpose: relay.purpose, isProvider: false, ownRole: asking.role, peer: answering))
        if !relay.purpose.isUnlockTraffic {
            broker.audit.record(.channelOpened, app: asking.endpoint.bundleID, "To \(answering.endpoint.bundleID).")
        }
    }

    private func peer(_ connection: Connection) -> Peer? {
        guard let endpoint = connection.endpoint, let identity = connection.identity else { return nil }
        return Peer(
            endpoint: endpoint, publicKey: Data(identity.publicKey), role: identity.role,
            candidacy: connection.activation?.candidacy)
    }

    private func stopWaiting(_ relay: Relay) {
        if let bundleID = relay.awaitedApp.take() { broker.launcher.withdraw(relay.id, from: bundleID) }
    }

    // MARK: Closing

    func close(_ notice: ChannelClosed, from connection: Connection) {
        guard let relay = relays[notice.channel], case let end = relay.end(isProvider: notice.isProvider),
            end.connection === connection
        else { return }
        // A provider is told even of its own close, which may have hit a newer channel with the same ID.
        if !notice.isProvider { end.bind(to: nil) }
        // The reason is the peer's word, so it is cut short, and it can only say that the channel broke.
        let reason = notice.error.map {
            AppKineticsError(
                $0.asOurs.code == .damaged ? .damaged : .protocolViolation,
                "\(connection.bundleID ?? "The peer") closed the channel: \($0.message.quoted)")
        }
        close(relay, because: reason ?? Self.exited(connection.bundleID))
    }

    func departed(_ connection: Connection) {
        for end in connection.relayEnds where end.connection != nil {
            let relay = end.relay
            end.bind(to: nil)
            close(relay, because: Self.exited(connection.bundleID))
        }
        feedStarved(of: connection.account)
    }

    /// Applies a change of the registry or the lock to channels that are open or opening.
    func reconsider() {
        for relay in relays.values where relays[relay.id] != nil {
            relay.verdict = nil
            guard let consumer = relay.consumer.connection, let provider = relay.provider.connection else {
                tryOpening(relay)
                continue
            }
            do {
                try directory.checkStanding(of: relay, consumer: consumer, provider: provider)
            } catch {
                close(relay, because: AppKineticsError(wrapping: error))
            }
        }
    }

    func close(_ relay: Relay, because reason: AppKineticsError) {
        if monitor.isActive {
            monitor.closed(relay.id)
            if let request = relay.request, let sender = relay.consumer.connection?.bundleID, reason.code != .locked {
                monitor.refused(request, from: sender, because: reason.code)
            }
        }
        for end: Relay.End in [relay.consumer, relay.provider] {
            end.connection?.send(ChannelClosed(channel: relay.id, isProvider: end.isProvider, error: WireError(reason)))
        }
        forget(relay)
    }

    private func forget(_ relay: Relay) {
        stopWaiting(relay)
        relay.request = nil
        if let absentee = relay.absentee { absences[absentee]?.channels.remove(relay.id) }
        relay.consumer.bind(to: nil)
        relay.provider.bind(to: nil)
        relays[relay.id] = nil
    }

    static func exited(_ bundleID: String?) -> AppKineticsError {
        AppKineticsError(.providerExited, "\(bundleID ?? "The provider") exited before it answered.")
    }

    private static func overloaded(_ connection: Connection) -> AppKineticsError {
        AppKineticsError(
            .limitExceeded,
            "\(connection.bundleID ?? "The provider") is not reading, and its queue in the broker is full. See: appkinetics status"
        )
    }
}
