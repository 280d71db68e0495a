import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Follows calls by their clear headers, for `appkinetics monitor`.
///
/// The relay path only takes notes. They are encoded in batches on a worker, and dropped, with a count, where a
/// watcher or the worker falls behind.
final class Monitor {
    private struct Call {
        let sender: String
        let provider: String
        let route: [UInt8]
        let kind: ChannelHeader.Kind
        let began: Instant
        var bytes: Int = 0
        var attachments: Int = 0
        var outcome: String?
        var duration: Duration = .zero
    }

    private struct Watcher {
        let connection: Connection
        /// Calls that it has missed by not reading, and has yet to be told of.
        var missed: Int = 0
    }

    private static let interval: Duration = .milliseconds(50)
    private static let batchLimit: Int = 2000
    private static let callsPerChannel: Int = 2 * Limits.unansweredCalls

    /// Reports each new watcher, before it is answered.
    let starts: Changes<Void> = Changes()
    private let loop: EventLoop
    private var watchers: [Watcher] = []
    private var open: [ChannelID: [UInt64: Call]] = [:]
    private var ended: [Call] = []
    private var dropped: Int = 0
    private var isEncoding: Bool = false
    private lazy var alarm: Alarm = Alarm(on: loop) { [unowned self] in encodeBatch() }

    init(clients: Clients, on loop: EventLoop) {
        self.loop = loop
        clients.closings.subscribe(self) { $0.remove($1) }
    }

    var isActive: Bool { !watchers.isEmpty }

    func add(_ watcher: Connection) {
        watchers.append(Watcher(connection: watcher))
        starts.report(())
    }

    func stop() {
        watchers = []
        open = [:]
        ended = []
        dropped = 0
        alarm.cancel()
    }

    private func remove(_ connection: Connection) {
        guard isActive else { return }
        watchers.removeAll { $0.connection === connection }
        if watchers.isEmpty { stop() }
    }

    func observe(_ frame: Frame, header: ChannelHeader, isRefused: Bool, on relay: Relay) {
        guard !relay.purpose.isUnlockTraffic else { return }
        if header.isConsumersRequest {
            guard open[relay.id]?.count ?? 0 < Self.callsPerChannel else {
                dropped += 1
                return
            }
            open[relay.id, default: [:]][header.messageID] = Call(
                sender: relay.consumer.connection?.bundleID ?? "", provider: relay.provider.connection?.bundleID ?? "",
                route: Array(header.route(in: frame)), kind: header.kind, began: .now,
                outcome: isRefused ? "refused" : nil)
        }
        guard header.kind != .goodbye, var call = open[relay.id]?.removeValue(forKey: header.messageID) else { return }
        if header.kind.isWindowed {
            call.bytes += max(0, frame.bytes.count - header.bodyOffset - 16)
            call.attachments += header.descriptorCount
        }
        switch header.kind {
        case .reply: call.outcome = "reply"
        case .failure: call.outcome = "error"
        case .refusal: call.outcome = "refused"
        case .cancel: call.outcome = "cancelled"
        default:
            if call.kind == .send, header.kind.isWindowed, call.outcome == nil {
                call.outcome = relay.purpose == .topic ? "published" : "sent"
            }
        }
        let isOver =
            call.outcome != nil && !header.hasMore && header.kind != .wantDescriptors
            && header.kind != .grantDescriptors
        if isOver {
            finish(call)
        } else {
            open[relay.id]?[header.messageID] = call
        }
    }

    func closed(_ relay: Relay, because reason: AppKineticsError) {
        guard isActive else { return }
        for var call in (open.removeValue(forKey: relay.id) ?? [:]).values {
            call.outcome = "disconnected"
            finish(call)
        }
        if let request = relay.opening?.request, let sender = relay.consumer.connection?.bundleID,
            reason.code != .locked
        {
            refused(request, from: sender, because: reason.code)
        }
    }

    /// An event for which no frame is sent, since it is refused or nobody subscribes.
    func unheard(_ route: Route, from sender: String, outcome: String) {
        guard isActive else { return }
        finish(Call(sender: sender, provider: "", route: route.bytes, kind: .send, began: .now, outcome: outcome))
    }

    /// A first request that was turned away before any channel opened.
    private func refused(_ request: OpenChannel, from sender: String, because code: AppKineticsError.Code) {
        guard !request.purpose.isUnlockTraffic,
            let route = try? Route(
                service: request.service.id, version: request.service.version.description, method: request.method)
        else { return }
        finish(
            Call(
                sender: sender, provider: String(request.address?.prefix(255) ?? ""), route: route.bytes, kind: .call,
                began: .now, outcome: code.name))
    }

    private func finish(_ finished: Call) {
        var call = finished
        call.duration = .now - call.began
        if ended.count < Self.batchLimit {
            ended.append(call)
        } else {
            dropped += 1
        }
        if !alarm.isSet { alarm.set(after: Self.interval) }
    }

    private func encodeBatch() {
        guard !isEncoding else {
            alarm.set(after: Self.interval)
            return
        }
        isEncoding = true
        loop.spawn { [self, calls = ended, missed = dropped] in
            let frames = try? await Workers.run { _ in try Self.frames(for: calls, missed: missed) }
            isEncoding = false
            deliver(frames ?? [], count: calls.count + missed)
        }
        ended = []
        dropped = 0
    }

    private static func frames(for calls: [Call], missed: Int) throws -> [[UInt8]] {
        let lines = calls.compactMap { call in
            (try? Route(bytes: call.route)).map { route in
                var line = ObservedCall(
                    sender: call.sender, provider: call.provider, service: route.service.id,
                    version: route.service.version.description, method: route.method, bytes: call.bytes,
                    attachments: call.attachments, microseconds: Int(call.duration.nanoseconds / 1000),
                    outcome: call.outcome ?? "")
                if call.kind == .stream { line.isStream = true }
                return line
            }
        }
        return try ControlMessage(MonitorBatch(calls: lines, dropped: missed)).frames()
    }

    private func deliver(_ frames: [[UInt8]], count: Int) {
        for (index, watcher) in watchers.enumerated() {
            guard !watcher.connection.transport.isBlocked else {
                watchers[index].missed += count
                // It is told once it reads again, even if no call follows.
                alarm.set(noLaterThan: .now + .seconds(1))
                continue
            }
            if watcher.missed > 0 { watcher.connection.send(MonitorBatch(calls: [], dropped: watcher.missed)) }
            watchers[index].missed = 0
            if count > 0 { watcher.connection.send(frames: frames) }
        }
    }
}
