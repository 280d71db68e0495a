import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// All the channels of one app in one process. It hands each of them what the broker sends, and tells them when the
/// broker comes and goes.
///
/// Nothing in this module does I/O or reads a clock. Frames leave through a `Transport`, and time comes from a
/// `Scheduler`, so the simulation runs the same code as an app does.
package final class ChannelSet {
    package let consumer: Consumer
    package let provider: Provider
    package let publisher: Publisher
    private let context: ChannelContext

    package init(context: ChannelContext) {
        self.context = context
        consumer = Consumer(context: context)
        provider = Provider(context: context)
        publisher = Publisher(consumer: consumer, context: context)
    }

    /// The channels that a new broker must be asked to take up.
    package var resumptions: [Resumption] { all.compactMap(\.resumption) }

    /// Reports that waiting for the next attempt to reach a broker would hold up a channel that had a lane.
    package var relayWanted: Changes<Void> { context.relayWanted }

    /// Earlier keys stay, since the broker may have named one of them to a peer just now.
    package func add(_ key: KeyPair, for role: KeyRole) { context.keys[role] = key }

    // MARK: From the broker

    package func receive(_ frame: Frame) throws {
        let header = try ChannelHeader(frame)
        channel(header.channel, isProvider: !header.isFromProvider)?.receive(frame, header: header)
    }

    /// Notices that are not about channels are ignored.
    package func receive(_ notice: ControlMessage, descriptors: [Descriptor] = []) throws {
        switch notice.op {
        case ChannelOpened.name:
            let opened: ChannelOpened = try notice.content()
            if opened.isProvider {
                provider.accept(opened)
            } else {
                consumer.channels[opened.channel]?.opened(opened)
            }
        case Resend.name:
            let resend: Resend = try notice.content()
            channel(resend.channel, isProvider: resend.isProvider)?.resend(from: resend.sequence)
        case LaneOpened.name:
            let lane: LaneOpened = try notice.content()
            let socket = descriptors.first.flatMap { context.makeLane($0, lane) }
            channel(lane.channel, isProvider: lane.isProvider)?.enterLane(socket, restrictions: lane.restrictions)
        case ChannelClosed.name:
            let closed: ChannelClosed = try notice.content()
            let reason = closed.error?.asAppKineticsError ?? .violation("a close without a reason")
            channel(closed.channel, isProvider: closed.isProvider)?.closedByBroker(because: reason)
        default: break
        }
    }

    // MARK: The broker comes and goes

    /// Call it once `Attach` has been written to the relay, so that all else follows that.
    package func attaching(to relay: ChannelContext.Relay) {
        context.relay = relay
        consumer.refusal = nil
        for channel in all { channel.giveUpOrphanLane() }
    }

    /// The broker has accepted this process, so the channels that waited for a broker are asked for.
    package func attached() {
        for channel in consumer.channels.oldestFirst { channel.requestOpening() }
    }

    /// This broker is of a release without topics. It would hang up on a word about them, and resumes no such channel.
    package func endTopics(because reason: AppKineticsError) {
        publisher.stopSilently()
        for channel in all where channel.purpose == .topic { channel.close(because: reason) }
    }

    /// The connection has broken. Established channels wait for the next one.
    package func relayLost() {
        context.relay = nil
        for channel in all { channel.interrupt() }
    }

    /// The broker has been away too long. Calls that have no lane fail, and so do new ones until a broker is back.
    /// Call it again from time to time, for the channels that have lost their lanes meanwhile.
    package func giveUp(because reason: AppKineticsError) {
        consumer.refusal = reason
        for channel in all where !channel.outlastsOutage {
            channel.close(because: channel.isProvider ? Provider.closing : reason)
        }
    }

    /// Ends every call and cancels every handler, for good.
    package func stop(because reason: AppKineticsError) {
        consumer.unlocker = nil
        publisher.stop()
        consumer.failAll(because: reason)
        provider.stop()
        context.relay = nil
        context.keys = [:]
    }

    private var all: [Channel] { consumer.channels.oldestFirst + provider.channels.oldestFirst }

    private func channel(_ id: ChannelID, isProvider: Bool) -> Channel? {
        isProvider ? provider.channels[id] : consumer.channels[id]
    }
}

extension Dictionary where Value: Channel {
    /// A dictionary's own order differs from run to run, which would keep a simulation from repeating.
    var oldestFirst: [Value] { values.sorted { $0.serialNumber < $1.serialNumber } }
}
