import FoundationEssentials
import KineticsCatalog
import KineticsChannel
import KineticsProtocol
import KineticsSystem

/// Applies a change of policy to the streams that this process provides. The broker cannot, since it has not seen
/// those that began on a lane or under an earlier broker. They stand still until it has said which may go on.
final class StreamWarden {
    private let provider: Provider
    private let broker: BrokerClient
    private var rulesRevision: Int?

    init(provider: Provider, broker: BrokerClient) {
        self.provider = provider
        self.broker = broker
    }

    func apply(_ change: SessionChange) {
        guard case .appState(let state) = change, state.rulesRevision != rulesRevision else { return }
        rulesRevision = state.rulesRevision
        guard rulesRevision != nil else { return }
        provider.leaveLanes()
        for channel in provider.channels.values { check(channel) }
    }

    private func check(_ channel: ProviderChannel) {
        let routes = channel.streamRoutes
        guard let consumer = channel.peer?.endpoint.bundleID, !routes.isEmpty else { return }
        channel.holdStreams()
        broker.loop.spawn { [broker] in
            let refusals = await Self.refusals(of: Array(routes), for: consumer, asking: broker)
            channel.releaseStreams(refusing: refusals)
        }
    }

    /// A stream that cannot be checked is refused too, with the reason.
    private static func refusals(of routes: [[UInt8]], for consumer: String, asking broker: BrokerClient) async
        -> [[UInt8]: AppKineticsError]
    {
        var refusals: [[UInt8]: AppKineticsError] = [:]
        for start in stride(from: 0, to: routes.count, by: CheckStreams.mostRoutes) {
            let some = routes.dropFirst(start).prefix(CheckStreams.mostRoutes)
            do {
                let codes = try await broker.request(CheckStreams(consumer: consumer, routes: some.map { Data($0) }))
                for (route, code) in zip(some, codes) where code != 0 {
                    refusals[route] = AccessRules.error(
                        numbered: Int(code), for: try Route(bytes: route), from: consumer)
                }
            } catch {
                for route in some { refusals[route] = AppKineticsError(wrapping: error) }
            }
        }
        return refusals
    }
}
