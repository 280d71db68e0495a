import KineticsProtocol
import KineticsSystem

/// Turns what happens to a session into events for any number of listeners.
final class EventBroadcaster {
    /// A listener that falls this far behind loses the oldest.
    private static let backlog: Int = 1024
    private static let mostUnheard: Int = 64

    /// Set from Background Authorize until the first unlock.
    var isInBackground: Bool = false
    /// Asks for the password that a return to the foreground needs. It is nil for a process that has no window.
    var askOnForeground: (() -> Void)?
    private var gate: ForegroundGate = ForegroundGate()
    private let loop: EventLoop
    private var listeners: [Int: AsyncStream<Event>.Continuation] = [:]
    private var lastListener: Int = 0
    private var state: AppState?
    private var endReason: AppKineticsError?
    /// An app that was launched to open a URL gets it before it has had time to listen.
    private var unheard: [Event] = []

    init(on loop: EventLoop) { self.loop = loop }

    /// Why the process may not be shown since its return to the foreground, if that is so.
    var foregroundRestriction: AppKineticsError? { gate.restriction }

    private var restriction: AppKineticsError? {
        endReason ?? state?.restriction?.asAppKineticsError ?? gate.restriction
    }

    private var standing: Event {
        guard let reason = restriction else { return Event(kind: .authorized) }
        return isInBackground && reason.code == .locked
            ? Event(kind: .backgroundAuthorized) : Event(kind: .notAuthorized, reason: reason)
    }

    func subscribe() -> AsyncStream<Event> {
        let (stream, listener) = AsyncStream.makeStream(of: Event.self, bufferingPolicy: .bufferingNewest(Self.backlog))
        for event in [standing] + unheard { listener.yield(event) }
        unheard = []
        guard endReason == nil else {
            listener.finish()
            return stream
        }
        lastListener += 1
        listeners[lastListener] = listener
        listener.onTermination = { [bound = LoopBound(self, on: loop), number = lastListener] _ in
            bound.post { $0.listeners[number] = nil }
        }
        return stream
    }

    /// Passes on the wish that came with a request or a reply.
    func relay(_ foreground: Foreground, from sender: String, url: String? = nil) {
        guard foreground.preference != nil else { return }
        let kind: Event.Kind =
            if url != nil {
                .openURL
            } else if foreground == .receiver {
                .foregroundRequested
            } else {
                .backgroundRequested
            }
        relay(Event(kind: kind, sender: sender, activationToken: foreground.activationToken, url: url))
    }

    func noteForeground() {
        guard let askOnForeground, changingGate({ $0.returned(at: .now, under: state) }) else { return }
        askOnForeground()
    }

    func notePassword() { changingGate { $0.passwordWasGiven(at: .now) } }

    func relay(_ event: Event) {
        // The app has to hear that it is restricted before it raises its window.
        if event.kind == .foregroundRequested || event.kind == .openURL { noteForeground() }
        if listeners.isEmpty { unheard = (unheard + [event]).suffix(Self.mostUnheard) }
        broadcast(event)
    }

    func apply(_ change: SessionChange) {
        switch change {
        case .appState(let newState):
            let before = state
            state = newState
            // Until the container is open the broker says too little for a comparison.
            if let before, before.user != nil { broadcastDifferences(from: before, to: newState) }
            changingGate { $0.apply(newState) }
        case .ended(let reason):
            askOnForeground = nil
            endReason = reason
            broadcast(standing)
            for listener in listeners.values { listener.finish() }
        case .definitions, .missed, .outage: break
        }
    }

    private func changingGate<Result>(_ change: (inout ForegroundGate) -> Result) -> Result {
        let before = restriction
        let result = change(&gate)
        if restriction != before { broadcast(standing) }
        return result
    }

    private func broadcastDifferences(from before: AppState, to now: AppState) {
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
