import KineticsModel
import KineticsProtocol

/// One end of a socket that leads straight to a channel's peer.
package protocol LaneSocket: Transport {
    var queuedBytes: Int { get }
    /// Whether the peer can read while this end goes on writing.
    var runsBesidePeer: Bool { get }
    /// False at a provider once a new broker has revoked the lane's permit.
    func hasPermit() -> Bool
    /// The socket keeps the listener until it ends or is closed.
    func start(listener: any LaneListener) throws
    /// Hands over what the peer has written so far, and closes.
    func drain()
    /// Writes what it can at once, and lets go of the rest.
    func close()
}

package protocol LaneListener: AnyObject {
    /// A throw ends the lane, with that error.
    func received(_ frame: Frame) throws
    /// An error means that the peer misused the lane. It is not called for `close`.
    func laneEnded(error: AppKineticsError?)
}
