import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Every channel that the broker knows. It makes relays, and closes them.
final class Relays {
    /// Reports a relay that is about to close, while its state and its ends are as they were.
    let closings: Changes<(relay: Relay, reason: AppKineticsError)> = Changes()
    private var relays: [ChannelID: Relay] = [:]
    private var addedCount: Int = 0
    /// Those for unlock traffic, which a change of delegate bears on.
    private(set) var forUnlocking: Set<ChannelID> = []

    subscript(id: ChannelID) -> Relay? { relays[id] }

    var all: [Relay] { Array(relays.values) }

    /// Nil, after telling the client, where its app has too many.
    func add(_ id: ChannelID, purpose: ChannelPurpose, state: Relay.State, for connection: Connection, isProvider: Bool)
        -> Relay?
    {
        addedCount += 1
        let relay = Relay(id: id, number: addedCount, purpose: purpose, state: state)
        relays[id] = relay
        if purpose.isUnlockTraffic { forUnlocking.insert(id) }
        return bind(relay.end(isProvider: isProvider), to: connection) ? relay : nil
    }

    /// Returns false, after closing the relay, where it is one too many for a consumer's app.
    func bind(_ end: Relay.End, to connection: Connection) -> Bool {
        end.bind(to: connection)
        guard !end.isProvider, connection.account.channels > Limits.channelsPerApp else { return true }
        let app = connection.bundleID ?? "This app"
        let message =
            "\(app) already has \(Limits.channelsPerApp) channels, which is the limit. Close some of its processes."
        close(end.relay, because: AppKineticsError(.limitExceeded, message))
        return false
    }

    /// A client has closed its end.
    func close(_ notice: ChannelClosed, from connection: Connection) {
        guard let relay = relays[notice.channel] else { return }
        let end = relay.end(isProvider: notice.isProvider)
        guard end.connection === connection else { return }
        // A provider is told even of its own close, which may have hit a newer channel with the same ID.
        if !notice.isProvider { end.bind(to: nil) }
        // The reason is the peer's word, so it is cut short, and it can only say that the channel broke.
        let reason = notice.error.map {
            AppKineticsError(
                $0.asAppKineticsError.code == .damaged ? .damaged : .protocolViolation,
                "\(connection.bundleID ?? "The peer") closed the channel: \($0.message.quoted)")
        }
        close(relay, because: reason ?? .exited(connection.bundleID))
    }

    func closeAll(of connection: Connection) {
        // Closing one end of a channel to itself closes the other too.
        for end in connection.relayEnds.sorted() where end.connection != nil {
            let relay = end.relay
            end.bind(to: nil)
            close(relay, because: .exited(connection.bundleID))
        }
    }

    func close(_ relay: Relay, because reason: AppKineticsError) {
        closings.report((relay, reason))
        for end: Relay.End in [relay.consumer, relay.provider] {
            end.connection?.send(ChannelClosed(channel: relay.id, isProvider: end.isProvider, error: WireError(reason)))
        }
        forget(relay)
    }

    /// Tells nobody, so that apps resume their channels with the next broker.
    func stop() { all.forEach(forget) }

    private func forget(_ relay: Relay) {
        relay.state = .closed
        relay.consumer.bind(to: nil)
        relay.provider.bind(to: nil)
        forUnlocking.remove(relay.id)
        relays[relay.id] = nil
    }
}

extension AppKineticsError {
    static func exited(_ bundleID: String?) -> AppKineticsError {
        guard let bundleID else { return AppKineticsError(.providerExited, "The provider exited before it answered.") }
        return AppKineticsError(
            .providerExited, "\(bundleID) exited before it answered.\nSee why with: appkinetics app logs \(bundleID)")
    }

    static func notReading(_ connection: Connection) -> AppKineticsError {
        AppKineticsError(
            .limitExceeded,
            "\(connection.bundleID ?? "The provider") is not reading, and its queue in the broker is full. See: appkinetics status"
        )
    }
}
