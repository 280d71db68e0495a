import KineticsProtocol
import KineticsSystem

/// The events of a topic, each publisher's in order. It goes on through broker restarts.
///
/// ```swift
/// for try await event in try await app.subscribe("com.example.notes.changed") {
///     switch event {
///     case .published(let sender, let params): refresh(params, from: sender)
///     case .dropped: refreshEverything()
///     }
/// }
/// ```
///
/// Leaving the loop, or dropping it unread, unsubscribes. It ends when the app is closed, and throws if the app loses
/// its authorization or the task is cancelled. It can be read only once.
public final class Subscription: AsyncSequence, Sendable {
    /// Reads the events.
    public struct AsyncIterator: AsyncIteratorProtocol {
        /// Nil where the subscription already has a reader.
        fileprivate let reader: Reader?
        /// Whether `next` is sure to return without waiting.
        package private(set) var hasBufferedItem: Bool = false

        public mutating func next() async throws -> TopicEvent<Value>? { try await next(isolation: nil) }

        public mutating func next(isolation actor: isolated (any Actor)?) async throws -> TopicEvent<Value>? {
            guard let mailbox = reader?.subscription.mailbox else {
                throw AppKineticsError(.invalidArgument, "A subscription can be read only once. Subscribe again.")
            }
            hasBufferedItem = false
            while !Task.isCancelled {
                switch mailbox.withLock({ $0.nextStep() }) {
                case .event(let event, let isLast):
                    hasBufferedItem = !isLast
                    return event
                case .ended(let reason?): throw reason
                case .ended(nil): return nil
                case .wait(let change): try? await change.value
                }
            }
            throw AppKineticsError(wrapping: CancellationError())
        }
    }

    /// Lives as long as the loop does.
    fileprivate final class Reader {
        let subscription: Subscription

        init(of subscription: Subscription) { self.subscription = subscription }

        deinit { subscription.unsubscribe() }
    }

    private let mailbox: LoopBound<Mailbox>
    private let mailboxes: LoopBound<Mailboxes>
    private let broker: BrokerClient
    private let hasReader: Guarded<Bool> = Guarded(false)

    /// The broker has yet to be told.
    init(to interest: Interest, among mailboxes: LoopBound<Mailboxes>, broker: BrokerClient) throws {
        mailbox = try mailboxes.withLock { LoopBound(try $0.open(for: interest), on: mailboxes.loop) }
        self.mailboxes = mailboxes
        self.broker = broker
    }

    deinit { unsubscribe() }

    func noteThatBrokerKnows() { mailbox.withLock { $0.isOpening = false } }

    public func makeAsyncIterator() -> AsyncIterator {
        let isFirst = hasReader.withLock { !exchange(&$0, with: true) }
        return AsyncIterator(reader: isFirst ? Reader(of: self) : nil)
    }

    private func unsubscribe() {
        broker.connection.withLock { connection in
            guard mailboxes.value.close(mailbox.value) else { return }
            var presence = connection.presence
            presence.interests = mailboxes.value.interests
            connection.announce(presence)
        }
    }
}
