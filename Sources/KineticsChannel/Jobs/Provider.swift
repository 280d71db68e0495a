import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The answering side of an app: the channels that others have opened to it.
package final class Provider {
    static let closing: AppKineticsError = AppKineticsError(.providerExited, "The provider is closing.")

    /// Told whenever a request has come, ended or been acknowledged, and when a channel has closed.
    package let progress: Changes<Void> = Changes()
    /// Called once for each channel that another process opens to this one. Set it before attaching.
    package var makeRunner: ((ChannelOpened) -> any RequestRunner)?
    /// Called before a new channel or a request is taken. It may retire the provider, and the work then goes elsewhere.
    package var beforeTakingWork: ((_ isNewChannel: Bool) -> Void)?
    package private(set) var channels: [ChannelID: ProviderChannel] = [:]
    package private(set) var isRetiring: Bool = false
    /// Requests that are not finished yet, whether or not anyone still waits for them.
    package private(set) var runningHandlers: Int = 0
    /// When the last running request was finished.
    package private(set) var lastActivity: Instant

    private let context: ChannelContext
    private var loads: [String: ConsumerLoad] = [:]
    /// Closed channels whose handlers still run, by serial number. They are kept so that `stop` can cancel those.
    private var closedChannels: [Int: ProviderChannel] = [:]

    init(context: ChannelContext) {
        self.context = context
        lastActivity = context.scheduler.now
    }

    /// Whether every handler has returned, and every consumer has confirmed what it was sent.
    package var isSettled: Bool { runningHandlers == 0 && channels.values.allSatisfy(\.isSettled) }

    /// Takes no more requests. Consumers send those that were on their way to another process.
    package func retire() {
        guard !isRetiring else { return }
        isRetiring = true
        for channel in channels.oldestFirst { channel.sayGoodbye() }
    }

    /// The rules have changed, so requests that wait in a lane must go to the broker instead, which knows the new ones.
    package func leaveLanes() {
        for channel in channels.oldestFirst { channel.leaveLane() }
    }

    func accept(_ notice: ChannelOpened) {
        guard let makeRunner else { return }
        if !notice.purpose.isUnlockTraffic { beforeTakingWork?(true) }
        let consumer = notice.peer.endpoint.bundleID
        let load = loads[consumer] ?? ConsumerLoad(of: consumer)
        loads[consumer] = load
        let channel = ProviderChannel(
            notice, runner: makeRunner(notice), consumerLoad: load, provider: self, context: context)
        channels[channel.id] = channel
        if isRetiring {
            channel.close(because: Self.closing)
        } else {
            channel.opened(notice)
        }
    }

    func remove(_ channel: ProviderChannel) {
        channels[channel.id] = nil
        if channel.hasJobs { closedChannels[channel.serialNumber] = channel }
    }

    /// The last job of a closed channel has ended.
    func forget(_ channel: ProviderChannel) { closedChannels[channel.serialNumber] = nil }

    package func handlerStarted() { runningHandlers += 1 }

    package func handlerReturned() {
        runningHandlers -= 1
        if runningHandlers == 0 { lastActivity = context.scheduler.now }
    }

    func stop() {
        makeRunner = nil
        beforeTakingWork = nil
        for channel in channels.oldestFirst { channel.close(because: Self.closing) }
        for channel in closedChannels.oldestFirst { channel.cancelAllJobs() }
    }
}
