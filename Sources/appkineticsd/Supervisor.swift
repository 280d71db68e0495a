import KineticsBroker
import KineticsModel
import KineticsSystem

/// Keeps a broker running in this process, or stands in for one that cannot start. Use it on the loop's thread.
///
/// Where systemd holds the sockets, exiting would only have the next process started at once, and no client would
/// learn why. Any other broker exits, since whoever started it sees the error.
final class Supervisor {
    private enum State {
        case stopped
        case serving(Broker)
        case standingBy(Standby)
    }

    private let configuration: Broker.Configuration
    private let loop: EventLoop
    private var state: State = .stopped
    private var lastComplaint: String?

    init(_ configuration: Broker.Configuration, on loop: EventLoop) {
        self.configuration = configuration
        self.loop = loop
    }

    /// Starts a broker that reads the home anew, in place of any that runs.
    func start() throws {
        stop()
        do {
            state = .serving(try Broker(configuration, on: loop))
            if lastComplaint.take() != nil { report("The broker has started.") }
        } catch {
            guard !configuration.inheritedListeners.isEmpty else { throw error }
            try standBy(because: error)
        }
    }

    func stop(isExiting: Bool = false) {
        switch state {
        case .stopped: break
        case .serving(let broker): broker.stop(isExiting: isExiting)
        case .standingBy(let standby): loop.withLock { standby.stop() }
        }
        if !isExiting { state = .stopped }
    }

    private func standBy(because error: any Error) throws {
        let complaint = "The broker cannot start. \(error)\nOnce that is mended, the next command starts it."
        // Running apps keep connecting, and each attempt would otherwise add the same lines to the journal.
        if complaint != lastComplaint { report(complaint) }
        lastComplaint = complaint
        state = .standingBy(
            try loop.withLock {
                try Standby(
                    listeners: configuration.inheritedListeners.map(\.socket), complaint: complaint, on: loop,
                    retry: configuration.reload)
            })
    }

    private func report(_ message: String) {
        let lines = message.fields(separatedBy: "\n").map(\.printable)
        for line in lines { configuration.log(line) }
        ServiceManager.notify("STATUS=\(lines[0])")
    }
}
