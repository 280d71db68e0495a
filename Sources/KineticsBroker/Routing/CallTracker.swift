import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Follows calls by their clear headers, for `appkinetics monitor` and for the audit log.
final class CallTracker {
    struct Call: Sendable {
        let sender: String
        let provider: String
        let route: [UInt8]
        let kind: ChannelHeader.Kind
        let began: Instant = .now
        var bytes: Int = 0
        var attachments: Int = 0
        var outcome: String?
        var duration: Duration = .zero
        /// As policy had it when the call began.
        var isAudited: Bool = false
    }

    /// The outcome of a call whose end the broker will not see.
    private static let unknown: String = "unknown"
    private static let callsPerChannel: Int = 2 * Limits.unansweredCalls

    let endings: Changes<Call> = Changes()
    /// Reports that a monitor has begun to watch, before it is answered.
    let starts: Changes<Void> = Changes()
    private(set) var isWatched: Bool = false
    private let policies: PolicyKeeper
    private let registry: Registry
    private var audited: AuditedCalls
    private var open: [ChannelID: [UInt64: Call]] = [:]

    init(policies: PolicyKeeper, registry: Registry) {
        self.policies = policies
        self.registry = registry
        audited = policies.policy.auditedCalls
        policies.changes.subscribe(self) { tracker, _ in tracker.audited = tracker.policies.policy.auditedCalls }
    }

    var isActive: Bool { isWatched || !audited.isEmpty || !open.isEmpty }

    func stop() {
        for call in open.values.flatMap(\.values) { finish(call, as: Self.unknown) }
        open = [:]
    }

    func beginWatching() {
        isWatched = true
        starts.report(())
    }

    func endWatching() {
        isWatched = false
        open = open.mapValues { $0.filter(\.value.isAudited) }.filter { !$0.value.isEmpty }
    }

    /// Whether calls to this process must stay where the broker sees them, and so may have no lane.
    func follows(_ provider: Connection) -> Bool {
        if isWatched { return true }
        guard !audited.isEmpty, let bundleID = provider.bundleID else { return false }
        let registered = registry.apps[bundleID]?.registration.services ?? []
        return audited.concerns(registered + provider.presence.services, of: bundleID)
    }

    func observe(_ frame: Frame, header: ChannelHeader, isRefused: Bool, on relay: Relay) {
        guard !relay.purpose.isUnlockTraffic else { return }
        if header.isConsumersRequest { begin(frame, header: header, isRefused: isRefused, on: relay) }
        guard header.kind != .goodbye, var call = open[relay.id]?.removeValue(forKey: header.messageID) else { return }
        if header.kind.isWindowed {
            call.bytes += max(0, frame.bytes.count - header.bodyOffset - 16)
            call.attachments += header.descriptorCount
        }
        switch header.kind {
        case .reply where header.isFromProvider: call.outcome = "reply"
        case .failure where header.isFromProvider: call.outcome = "error"
        case .refusal where header.isFromProvider: call.outcome = "refused"
        case .cancel where !header.isFromProvider: call.outcome = "cancelled"
        default:
            if call.kind == .send, header.kind.isWindowed, call.outcome == nil {
                call.outcome = relay.purpose == .topic ? "published" : "sent"
            }
        }
        let isLast = !header.hasMore && header.kind != .wantDescriptors && header.kind != .grantDescriptors
        if let outcome = call.outcome, isLast {
            finish(call, as: outcome)
        } else {
            open[relay.id]?[header.messageID] = call
        }
    }

    func closed(_ relay: Relay, because reason: AppKineticsError) {
        guard isActive else { return }
        for call in (open.removeValue(forKey: relay.id) ?? [:]).values { finish(call, as: "disconnected") }
        // A first request may be turned away before any channel opens. One that waits for the person is made again.
        guard let request = relay.opening?.request, let sender = relay.consumer.connection?.bundleID,
            !reason.code.needsPerson, !reason.needsConsent, !request.purpose.isUnlockTraffic,
            let route = try? Route(
                service: request.service.id, version: request.service.version.description, method: request.method)
        else { return }
        let address = request.address ?? ""
        let provider = (try? registry.apps.app(at: address).bundleID) ?? address
        if let call = makeCall(.call, on: route.bytes, from: sender, to: provider) {
            finish(call, as: reason.code.name)
        }
    }

    /// An event for which no frame is sent, since it is refused or nobody subscribes.
    func unheard(_ route: Route, from sender: String, outcome: String) {
        if let call = makeCall(.send, on: route.bytes, from: sender, to: "") { finish(call, as: outcome) }
    }

    private func begin(_ frame: Frame, header: ChannelHeader, isRefused: Bool, on relay: Relay) {
        let sender = relay.consumer.connection?.bundleID ?? ""
        let provider = relay.provider.connection?.bundleID ?? ""
        guard var call = makeCall(header.kind, on: Array(header.route(in: frame)), from: sender, to: provider) else {
            return
        }
        // A consumer must not be able to hide a call behind many others, or behind one with the same number.
        guard open[relay.id]?.count ?? 0 < Self.callsPerChannel else {
            finish(call, as: Self.unknown)
            return
        }
        if isRefused { call.outcome = "refused" }
        let displaced = open[relay.id, default: [:]].updateValue(call, forKey: header.messageID)
        if let displaced, displaced.route != call.route { finish(displaced, as: Self.unknown) }
    }

    /// Nil where nobody wants to hear of it.
    private func makeCall(_ kind: ChannelHeader.Kind, on route: [UInt8], from sender: String, to provider: String)
        -> Call?
    {
        var call = Call(sender: sender, provider: provider, route: route, kind: kind)
        if !audited.isEmpty, let parsed = try? Route(bytes: route) {
            call.isAudited = audited.includes(parsed, to: provider)
        }
        return isWatched || call.isAudited ? call : nil
    }

    private func finish(_ call: Call, as outcome: String) {
        var finished = call
        finished.outcome = outcome
        finished.duration = .now - call.began
        endings.report(finished)
    }
}
