import FoundationEssentials
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Audits the requests that providers say they have refused on their lanes.
final class LaneAudit {
    private struct Pair {
        let channel: ChannelID
        let consumer: String
        let provider: Endpoint
        var reportsLeft: Int = Limits.refusalsPerLane
    }

    /// A report may come just after its lane has ended, as when the consumer closes at once to stay out of the log.
    private static let endedLanesKept: Int = 256

    private let authority: any RoutingAuthority
    private let audit: any Auditing
    private var open: [ChannelID: Pair] = [:]
    /// Oldest first.
    private var ended: [Pair] = []

    init(authority: any RoutingAuthority, audit: any Auditing) {
        self.authority = authority
        self.audit = audit
    }

    func laneOpened(for channel: ChannelID, from consumer: String, to provider: Endpoint) {
        open[channel] = Pair(channel: channel, consumer: consumer, provider: provider)
    }

    func laneEnded(for channel: ChannelID) {
        guard let pair = open.removeValue(forKey: channel) else { return }
        if ended.count >= Self.endedLanesKept { ended.removeFirst() }
        ended.append(pair)
    }

    /// The broker has only the provider's word, so the entry names it, and a lane gets only so many.
    func record(_ notice: LaneRefused, from connection: Connection) throws {
        guard let pair = spendReport(on: notice.channel, by: connection.endpoint) else { return }
        let provider = pair.provider.bundleID
        let route = try Route(bytes: notice.route.prefix(Route.maximumSize))
        guard let refusal = authority.access.refusal(of: route, from: pair.consumer, to: provider),
            !refusal.needsConsent
        else { return }
        audit.record(.refused, app: pair.consumer, "Reported by \(provider): \(refusal.message)")
    }

    private func spendReport(on channel: ChannelID, by endpoint: Endpoint?) -> Pair? {
        func mayReport(_ pair: Pair) -> Bool {
            pair.channel == channel && pair.provider == endpoint && pair.reportsLeft > 0
        }
        if let pair = open[channel], mayReport(pair) {
            open[channel]?.reportsLeft -= 1
            return pair
        }
        guard let index = ended.lastIndex(where: mayReport) else { return nil }
        ended[index].reportsLeft -= 1
        return ended[index]
    }
}
