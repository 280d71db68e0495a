import KineticsSystem
import KineticsWire

/// A change in the app's standing.
///
/// ```swift
/// for await event in app.events where event.kind == .notAuthorized {
///     hideEverything()
/// }
/// ```
public struct Event: Sendable {
    /// What happened. Later releases add more kinds, so keep a default case.
    public struct Kind: Hashable, Sendable, CustomStringConvertible {
        /// The app may be used.
        public static let authorized: Kind = Kind(description: "authorized")
        /// The app may not be shown or used, for the event's ``Event/reason``.
        public static let notAuthorized: Kind = Kind(description: "notAuthorized")

        public let description: String
    }

    /// What happened.
    public let kind: Kind
    /// Why the app is not authorized.
    public var reason: AppKineticsError?
}

/// Turns changes of a session's state into events for any number of listeners. Use it under the loop's lock.
final class EventBroadcaster: @unchecked Sendable {
    /// A listener that falls this far behind loses the oldest.
    private static let backlog: Int = 1024

    private let session: Session
    private var listeners: [Int: AsyncStream<Event>.Continuation] = [:]
    private var lastListener: Int = 0

    init(session: Session) {
        self.session = session
        session.observers.append { self.stateChanged() }
    }

    private var standing: Event {
        session.endReason.map { Event(kind: .notAuthorized, reason: $0) } ?? Event(kind: .authorized)
    }

    func subscribe() -> AsyncStream<Event> {
        let (stream, listener) = AsyncStream.makeStream(of: Event.self, bufferingPolicy: .bufferingNewest(Self.backlog))
        listener.yield(standing)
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

    private func stateChanged() {
        guard session.endReason != nil else { return }
        for listener in listeners.values {
            listener.yield(standing)
            listener.finish()
        }
    }
}
