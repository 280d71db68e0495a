import FoundationEssentials
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Sends the calls that end to each `appkinetics monitor`.
///
/// They are encoded in batches on a worker, and dropped, with a count, where a watcher or the worker falls behind.
final class Monitor {
    private typealias Call = CallTracker.Call

    private struct Watcher {
        let connection: Connection
        /// Calls that it has missed by not reading, and has yet to be told of.
        var missed: Int = 0
    }

    private static let interval: Duration = .milliseconds(50)
    private static let batchLimit: Int = 2000

    private let tracker: CallTracker
    private let loop: EventLoop
    private var watchers: [Watcher] = []
    private var ended: [Call] = []
    private var dropped: Int = 0
    private var isEncoding: Bool = false
    private lazy var alarm: Alarm = Alarm(on: loop) { [unowned self] in encodeBatch() }

    init(tracker: CallTracker, clients: Clients, on loop: EventLoop) {
        self.tracker = tracker
        self.loop = loop
        clients.closings.subscribe(self) { $0.remove($1) }
        tracker.endings.subscribe(self) { $0.note($1) }
    }

    func add(_ watcher: Connection) {
        watchers.append(Watcher(connection: watcher))
        tracker.beginWatching()
    }

    func stop() {
        watchers = []
        ended = []
        dropped = 0
        alarm.cancel()
        tracker.endWatching()
    }

    private func remove(_ connection: Connection) {
        guard !watchers.isEmpty else { return }
        watchers.removeAll { $0.connection === connection }
        if watchers.isEmpty { stop() }
    }

    private func note(_ call: Call) {
        guard !watchers.isEmpty else { return }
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
                line.time = Date() - (Instant.now - call.began) / .seconds(1)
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
