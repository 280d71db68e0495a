/// One app's connections, and its share of the broker.
final class Account {
    /// Oldest first.
    var connections: [Connection] = []
    var usage: Usage = Usage()
    /// Channels that the app has opened.
    var channels: Int = 0
    var lanesAsConsumer: Int = 0
    var lanesAsProvider: Int = 0
    /// Channels that it has asked to resume, whose peers are still away.
    var resumptions: Int = 0
    /// Senders whose frames to this app were dropped for lack of room, and who will be asked for them again.
    var sendersAwaitingRoom: Set<Relay.End> = []
    let controlBudget: ControlBudget = ControlBudget()
    /// An app has one read of the disk running at a time, so that it cannot take all the workers.
    let lookUps: Turns = Turns()

    var pids: [Int32] { Set(connections.map(\.process.pid)).sorted() }
}
