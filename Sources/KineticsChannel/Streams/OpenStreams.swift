import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The streams of one provider's channel. They take turns, and keep the channel's queue short, so that replies to other
/// calls do not wait behind them and a consumer that gives credit without reading fills no memory.
final class OpenStreams {
    /// Enough full batches to fill the channel's window.
    private static let mostQueuedMessages: Int = 8

    unowned let channel: ProviderChannel
    private var streams: [UInt64: OutgoingStream] = [:]
    private var withBatches: [OutgoingStream] = []
    /// These have credit, and wait for the channel. They are kept by number, so that one that ends leaves at once.
    private var awaitingTurn: [UInt64: OutgoingStream] = [:]
    /// How many checks against new rules are under way.
    private var holds: Int = 0

    init(of channel: ProviderChannel) { self.channel = channel }

    var hasRoom: Bool {
        guard let end = channel.end else { return false }
        return end.queuedItemMessages < Self.mostQueuedMessages
    }

    /// Items are not taken while nobody could apply policy to them.
    var isFlowing: Bool { holds == 0 && !channel.isSuspended }
    var routes: Set<[UInt8]> { Set(streams.values.map(\.route)) }

    // MARK: Beginning and ending

    func open(for request: IncomingMessage) -> OutgoingStream {
        let stream = OutgoingStream(
            number: request.id, route: request.route, among: self, on: channel.context.scheduler)
        streams[request.id] = stream
        return stream
    }

    /// The items that the stream has taken go out ahead of whatever ends the call.
    func finish(_ number: UInt64) {
        streams[number]?.sendBatch()
        end(number, because: AppKineticsError(.invalidArgument, "The stream has ended. Yield before returning."))
    }

    func end(_ number: UInt64, because reason: AppKineticsError) {
        awaitingTurn[number] = nil
        streams.removeValue(forKey: number)?.end(because: reason)
    }

    func receiveCredit(_ total: UInt64, for number: UInt64) throws { try streams[number]?.receiveCredit(total) }

    // MARK: Turns

    func batchBegun(by stream: OutgoingStream) {
        withBatches.append(stream)
        channel.scheduleFlush()
    }

    func awaitTurn(for stream: OutgoingStream) {
        awaitingTurn[stream.number] = stream
        channel.scheduleFlush()
    }

    func sendBatches() {
        for stream in withBatches { stream.sendBatch() }
        withBatches.removeAll(keepingCapacity: true)
    }

    /// Call it after each flush.
    func giveTurns() {
        guard !awaitingTurn.isEmpty, hasRoom, isFlowing else { return }
        let waiting = exchange(&awaitingTurn, with: [:])
        for stream in waiting.values.sorted(by: { $0.number < $1.number }) { stream.takeTurn() }
    }

    // MARK: Policy

    /// Takes no more items until `release`.
    func hold() { holds += 1 }

    /// Ends the streams on the routes that have a refusal, after the items that they have taken.
    func release(refusing refusals: [[UInt8]: AppKineticsError]) {
        for stream in streams.values.sorted(by: { $0.number < $1.number }) {
            guard let refusal = refusals[stream.route] else { continue }
            stream.sendBatch()
            end(stream.number, because: refusal)
            channel.abort(stream.number, because: refusal)
        }
        holds -= 1
        channel.scheduleFlush()
    }
}
