import KineticsProtocol
import KineticsSystem

/// Turns what happens to a session into events for any number of listeners. Use it under the loop's lock.
final class EventBroadcaster: @unchecked Sendable {
    /// A listener that falls this far behind loses the oldest.
    private static let backlog: Int = 1024
    private static let mostUnheard: Int = 64

    /// Set from Background Authorize until the first unlock.
    var isInBackground: Bool = false
    private unowned let session: Session
    private var listeners: [Int: AsyncStream<Event>.Continuation] = [:]
    private var lastListener: Int = 0
    private var lastState: AppState?
    /// An app that was launched to open a URL gets it before it has had time to listen.
    private var unheard: [Event] = []

    init(session: Session) { self.session = session }

    private var standing: Event {
        guard let reason = session.endReason ?? session.state?.restriction?.asOurs else {
            return Event(kind: .authorized)
        }
        return isInBackground && reason.code == .locked
            ? Event(kind: .backgroundAuthorized) : Event(kind: .notAuthorized, reason: reason)
    }

    func subscribe() -> AsyncStream<Event> {
        let (stream, listener) = AsyncStream.makeStream(of: Event.self, bufferingPolicy: .bufferingNewest(Self.backlog))
        for event in [standing] + unheard { listener.yield(event) }
        unheard = []
        guard session.endReason == nil else {
            listener.finish()
            return stream
        }
        lastListener += 1
        listeners[lastListener] = listener
        listener.onTermination = { [self, loop = session.loop, number = lastListener] _ in
            loop.post { loop.withLock { self.listeners[number] = nil } }
        }
        return stream
    }

    /// Passes on the wish that came with a request or a reply.
    func relay(_ foreground: Foreground, from sender: String, url: String? = nil) {
        guard foreground.preference != nil else { return }
        let kind: Event.Kind =
            url != nil ? .openURL : foreground == .receiver ? .foregroundRequested : .backgroundRequested
        relay(Event(kind: kind, sender: sender, activationToken: foreground.activationToken, url: url))
    }

    func relay(_ event: Event) {
        if listeners.isEmpty { unheard = (unheard + [event]).suffix(Self.mostUnheard) }
        broadcast(event)
    }

    func stateChanged() {
        guard session.endReason == nil else {
            broadcast(standing)
            for listener in listeners.values { listener.finish() }
            return
        }
        defer { lastState = session.state }
        guard let before = lastState, before.user != nil, let now = session.state else { return }
        if now.restriction == nil { isInBackground = false }
        if before.restriction != now.restriction { broadcast(standing) }
        if before.configuration != now.configuration { broadcast(Event(kind: .configurationUpdate)) }
        if before.appPolicy != now.appPolicy { broadcast(Event(kind: .policyUpdate)) }
        if before.servicesRevision != now.servicesRevision { broadcast(Event(kind: .servicesUpdate)) }
        if before.entitlementsRevision != now.entitlementsRevision { broadcast(Event(kind: .entitlementsUpdate)) }
    }

    private func broadcast(_ event: Event) {
        for listener in listeners.values { listener.yield(event) }
    }
}
