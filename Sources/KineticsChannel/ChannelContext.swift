import KineticsCrypto
import KineticsProtocol
import KineticsSystem

/// What all the channels of one app in one process share.
package final class ChannelContext {
    /// The connection to the broker. It carries the notices about channels, and is their transport unless they are
    /// given another.
    package struct Relay {
        let transport: any Transport
        /// The display variables for an app that must be launched. Only the admin socket is believed about them.
        let display: [String: String]?

        package init(transport: any Transport, display: [String: String]? = nil) {
            self.transport = transport
            self.display = display
        }
    }

    /// Makes a lane of the socket that came with the notice.
    package typealias LaneMaker = (Descriptor, LaneOpened) -> (any LaneSocket)?

    let bundleID: String
    let scheduler: any Scheduler
    let descriptorBudget: DescriptorBudget
    let spareBuffer: SpareBuffer
    /// Whether a peer's process is known to be stopped. One that is hidden may well be running.
    let isStopped: (Endpoint) -> Bool
    let log: (String) -> Void
    let makeLane: LaneMaker
    /// Told when a lane has ended while there is no broker, which most often means that a new one has started.
    let relayWanted: Changes<Void> = Changes()
    /// Nil while there is no broker.
    var relay: Relay?
    /// Every key that the broker may have named to a peer.
    var keys: [KeyRole: KeyPair] = [:]
    private var channelsMade: Int = 0

    package init(
        bundleID: String, scheduler: any Scheduler, descriptorBudget: DescriptorBudget,
        isStopped: @escaping (Endpoint) -> Bool, log: @escaping (String) -> Void, makeLane: @escaping LaneMaker
    ) {
        self.bundleID = bundleID
        self.scheduler = scheduler
        self.descriptorBudget = descriptorBudget
        spareBuffer = SpareBuffer(on: scheduler)
        self.isStopped = isStopped
        self.log = log
        self.makeLane = makeLane
    }

    func nextSerialNumber() -> Int {
        channelsMade += 1
        return channelsMade
    }
}
