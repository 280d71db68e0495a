import KineticsProtocol

/// One app's launch on demand, as decisions only.
///
/// Attempts are numbered, so that what an old process does cannot affect a newer launch.
struct Launch {
    struct Attempt: Hashable {
        let number: Int
    }

    enum Action: Equatable {
        case spawn(Attempt)
        case fail([ChannelID])
        case wait
    }

    private var attempts: Int = 0
    /// The attempt whose process has been started and does not serve yet.
    private(set) var current: Attempt?
    private(set) var waiting: [ChannelID] = []

    /// With `mayStart` unset, a process is known to be on its way.
    mutating func requested(by channel: ChannelID, mayStart: Bool) -> Action {
        if !waiting.contains(channel) { waiting.append(channel) }
        guard current == nil, mayStart else { return .wait }
        attempts += 1
        let attempt = Attempt(number: attempts)
        current = attempt
        return .spawn(attempt)
    }

    /// The channel has been connected or closed. The attempt goes on, as the next caller may want it.
    mutating func withdraw(_ channel: ChannelID) { waiting.removeAll { $0 == channel } }

    mutating func succeeded() { current = nil }

    /// The process could not be started, ended, or took too long. The next request tries afresh.
    mutating func failed(_ attempt: Attempt) -> Action {
        guard attempt == current else { return .wait }
        let failed = waiting
        current = nil
        waiting = []
        return .fail(failed)
    }
}
