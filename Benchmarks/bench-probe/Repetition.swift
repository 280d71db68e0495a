import AppKinetics
import Synchronization

/// One kind of request, made without pause by a number of tasks, for as long as the script that drives it wants.
final class Repetition: Sendable {
    enum Request: String {
        /// A small call to the provider.
        case echo
        /// A control request that the broker must write to its disk.
        case block
        /// A control request that the broker answers from memory.
        case discovery
    }

    private struct Progress {
        var started: Int = 0
        var answered: Int = 0
        var slowest: Double = 0
        var isStopping: Bool = false
    }

    private let app: Application
    private let request: Request
    private let progress: Mutex<Progress> = Mutex(Progress())

    init(_ app: Application, of name: String) throws {
        guard let request = Request(rawValue: name) else {
            throw AppKineticsError(.invalidArgument, "The request must be echo, block or discovery.")
        }
        self.app = app
        self.request = request
    }

    /// Reports the figures so far for each line of input. When the input ends, it waits for the requests that are
    /// still out and returns the last figures. It throws if any request failed.
    func run(tasks: Int) async throws -> Figures {
        // The first request may launch the provider and open a channel, so it does not count.
        try await send(number: 0)
        try await withThrowingTaskGroup(of: Void.self) { group in
            for _ in 0..<tasks {
                group.addTask(executorPreference: app.executor) { try await self.repeatUntilStopped() }
            }
            while readLine() != nil { try Probe.report(figures) }
            progress.withLock { $0.isStopping = true }
            try await group.waitForAll()
        }
        return figures
    }

    private var figures: Figures {
        progress.withLock { ["answered": Double($0.answered), "slowest_us": $0.slowest] }
    }

    private func repeatUntilStopped() async throws {
        while let number = nextNumber() {
            let time = try await Stopwatch.time { try await send(number: number) }
            progress.withLock {
                $0.answered += 1
                $0.slowest = max($0.slowest, time)
            }
        }
    }

    private func nextNumber() -> Int? {
        progress.withLock {
            if $0.isStopping { return nil }
            $0.started += 1
            return $0.started
        }
    }

    private func send(number: Int) async throws {
        switch request {
        case .echo:
            try await app.ask("echo", "small")
        case .block:
            // Each message differs from the last, so that the broker cannot skip the write.
            try await app.block(id: "flood", message: "Request \(number)")
        case .discovery:
            _ = try await app.providers(of: Probe.service)
        }
    }
}
