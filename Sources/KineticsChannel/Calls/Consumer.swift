import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Asks the person for what a request lacks. Each method calls `done` in a later turn, with the reason if it still lacks
/// that.
package protocol Unlocker {
    func unlock(then done: @escaping (AppKineticsError?) -> Void) -> any Cancellable
    /// For the first use of a drop-in app.
    func approve(_ address: String, then done: @escaping (AppKineticsError?) -> Void) -> any Cancellable
    func askForConsent(to route: Route, at address: String?, then done: @escaping (AppKineticsError?) -> Void)
        -> any Cancellable
}

/// The calling side of an app: one channel for each app that it talks to.
package final class Consumer {
    package struct Target: Hashable, Sendable {
        let purpose: ChannelPurpose
        let address: String?
        /// Gives a petition a channel of its own, so that the broker names the present delegate and the present key.
        let petition: RandomID?
        /// Gives each subscribing process a channel of its own.
        let subscriber: Subscriber?

        package init(purpose: ChannelPurpose, address: String?, petition: RandomID? = nil) {
            self.purpose = purpose
            self.address = address
            self.petition = petition
            subscriber = nil
        }

        init(_ subscriber: Subscriber) {
            purpose = .topic
            address = subscriber.bundleID
            petition = nil
            self.subscriber = subscriber
        }
    }

    private static let cancellation: AppKineticsError = AppKineticsError(wrapping: CancellationError())

    package private(set) var channels: [ChannelID: ConsumerChannel] = [:]
    /// Nil where no call may raise a prompt.
    package var unlocker: (any Unlocker)?
    /// While this is set, every new request that needs the broker fails with it.
    var refusal: AppKineticsError?
    private let context: ChannelContext
    /// The channels that take new requests. Others stay only for the replies that they are owed.
    private var current: [Target: ConsumerChannel] = [:]
    /// Most calls go where the last one went, and comparing is cheaper than hashing.
    private var lastChannel: ConsumerChannel?
    /// Nil until a request has lacked consent.
    private var consentWaits: ConsentWaits?

    init(context: ChannelContext) { self.context = context }

    /// Sends a request, whose timeout counts from now. Requests to one target are handled in the order of these calls.
    package func start(_ call: PendingCall, for caller: consuming any Caller) {
        if call.hasEnded {
            // It was cancelled before it could start.
            caller.ended(with: .failure(Self.cancellation))
            return
        }
        call.caller = caller
        if let timeout = call.timeout { call.deadline = context.scheduler.now + timeout }
        submit(call)
    }

    /// The oldest of a stream's unread messages. Taking it lets the provider send more.
    package func takeItems(of call: PendingCall) -> Answer? {
        guard let items = call.items?.take() else { return nil }
        if let credit = call.items?.renewCredit() { call.channel?.giveCredit(credit, for: call.number) }
        return items
    }

    /// Ends a request with `cancelled`, unless it has ended, and drops its unread items. This may come before `start`.
    package func cancel(_ call: PendingCall) {
        call.items?.discard()
        if let channel = call.channel {
            channel.abandon(call, because: Self.cancellation)
        } else {
            call.end(with: .failure(Self.cancellation))
            consentWaits?.noteThatOneEnded()
        }
    }

    /// The process that takes this target's requests, once the broker has named it.
    package func peer(of target: Target) -> Peer? { current[target]?.peer }

    package func close(_ target: Target) { current[target]?.close(because: Self.cancellation) }

    /// Puts a request on the channel for its target. A request comes here again if that channel cannot take it.
    func submit(_ call: PendingCall) {
        if let refusal, current[call.target]?.outlastsOutage != true || call.message?.needsRelay == true {
            call.end(with: .failure(refusal))
        } else if consentWaits?.isEmpty != false || consentWaits?.holdIfFollowing(call) != true {
            channel(to: call.target).add(call)
        }
    }

    /// Keeps a refused request until the person has been asked, and then submits it again. False where it cannot.
    func awaitConsent(for call: PendingCall) -> Bool {
        guard [.service, .foreground].contains(call.target.purpose), let unlocker, let route = call.route,
            call.noteRetry()
        else { return false }
        let waits = consentWaits ?? ConsentWaits(on: context.scheduler) { [unowned self] in submit($0) }
        consentWaits = waits
        waits.add(refused: call, for: route, asking: unlocker)
        return true
    }

    /// New requests for the channel's target get a new channel from now on.
    func retire(_ channel: ConsumerChannel) {
        if current[channel.target] === channel { current[channel.target] = nil }
        if lastChannel === channel { lastChannel = nil }
    }

    func remove(_ channel: ConsumerChannel) {
        retire(channel)
        channels[channel.id] = nil
    }

    func failAll(because reason: AppKineticsError) {
        refusal = reason
        consentWaits?.failAll(because: reason)
        for channel in channels.oldestFirst { channel.close(because: reason) }
    }

    private func channel(to target: Target) -> ConsumerChannel {
        if let lastChannel, lastChannel.target == target { return lastChannel }
        let channel = current[target] ?? makeChannel(to: target)
        lastChannel = channel
        return channel
    }

    private func makeChannel(to target: Target) -> ConsumerChannel {
        let channel = ConsumerChannel(to: target, consumer: self, context: context)
        current[target] = channel
        channels[channel.id] = channel
        return channel
    }
}
