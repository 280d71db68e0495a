import KineticsProtocol
import KineticsSystem

/// The frames that one end of a channel sends, as decisions only.
///
/// The broker keeps no frame that it could not do without: senders hold theirs until they are acknowledged. So when
/// a reader has no room left, its frames are dropped and asked for again later, and nobody else waits.
struct Flow {
    enum Action {
        case pass, ignore
        /// Drop the frame, and ask for `droppedFrom` once there is room.
        case drop
    }

    private struct Waiting {
        /// Where the frame ends in the reader's stream.
        let position: Int
        let size: Int
        let sequence: UInt64
    }

    /// The first frame dropped for lack of room. All later ones are dropped too, until it comes again.
    private(set) var droppedFrom: UInt64?
    /// How many of its frames the other end has said that it has.
    private var acknowledged: UInt64 = 0
    /// One more than the last frame that has passed.
    private var passed: UInt64 = 0
    /// Windowed frames that the other end has not taken.
    private var backlog: Queue<Waiting> = Queue()
    private var backlogBytes: Int = 0

    mutating func offered(_ sequence: UInt64, readerHasRoom: Bool) -> Action {
        // A sender repeats frames whenever its path changes or it is asked to. Those that the reader has, or will get
        // from this queue, would only count against the sender's credit a second time.
        guard sequence >= max(acknowledged, passed) else { return .ignore }
        if let droppedFrom, sequence != max(droppedFrom, acknowledged) { return .ignore }
        guard readerHasRoom else {
            droppedFrom = sequence
            return .drop
        }
        droppedFrom = nil
        passed = sequence &+ 1
        return .pass
    }

    /// The sender has been on a lane, where frames were delivered and acknowledged unseen. It now starts again with the
    /// first that is not.
    mutating func senderLeftLane() {
        droppedFrom = nil
        backlog = Queue()
        backlogBytes = 0
    }

    mutating func wasAcknowledged(upTo count: UInt64) { acknowledged = max(acknowledged, count) }

    /// Notes a windowed frame that waits for a blocked reader, who has taken `written` bytes so far.
    /// False where more waits than a window and a frame, which no sender that keeps to its credit can cause.
    mutating func queued(_ sequence: UInt64, size: Int, endingAt position: Int, written: Int) -> Bool {
        while let oldest = backlog.first, oldest.position <= written || oldest.sequence < acknowledged {
            backlogBytes -= oldest.size
            backlog.popFirst()
        }
        backlogBytes += size
        backlog.append(Waiting(position: position, size: size, sequence: sequence))
        return backlogBytes <= Limits.windowBytes + Frame.maximumSize
    }
}
