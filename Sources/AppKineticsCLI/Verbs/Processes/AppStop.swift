import Glibc
import KineticsContainer
import KineticsModel
import KineticsProtocol
import KineticsSystem

extension Option {
    fileprivate static let grace: Option = Option(
        "--grace", value: "SECONDS",
        help: "How long its requests have to finish before it is killed. The default is 10.")
}

extension Verb {
    static let appStop: Verb = Verb(
        name: "app stop", summary: "Let an app finish its requests, and end its processes.",
        operands: [Operand("BUNDLE")], options: [.grace],
        details: "It ends once they have. The next request launches the app again.",
        isDestructive: true, example: "appkinetics app stop com.example.notes"
    ) { invocation in
        let bundleID = invocation.arguments[0]
        let stop = try await Stop(bundleID, invocation)
        let text = stop.stopped.isEmpty ? "\(bundleID) is not running." : "Stopped \(bundleID)."
        return Output(json: .dictionary(stop.fields.merging(["bundleID": .string(bundleID)]) { $1 }), text: text)
    }

    static let appRestart: Verb = Verb(
        name: "app restart", summary: "Stop an app, and start it again. Its callers lose nothing.",
        operands: [Operand("BUNDLE")], options: [.grace], example: "appkinetics app restart com.example.notes"
    ) { invocation in
        let bundleID = invocation.arguments[0]
        // A prompt that is cancelled must not leave the app stopped.
        let app = try await invocation.app(bundleID)
        if !app.pids.isEmpty, try await invocation.ask(FetchStatus()).locked { try await invocation.person.unlock() }
        let stop = try await Stop(bundleID, invocation)
        let started = try await invocation.start(bundleID)
        let fields: [String: Value] = ["bundleID": .string(bundleID), "pid": .integer(Int64(started.pid))]
        return Output(
            json: .dictionary(stop.fields.merging(fields) { $1 }),
            text: "Restarted \(bundleID), as process \(started.pid).")
    }
}

/// One stop of an app, which is over when its initializer returns. Processes that are launched meanwhile are left alone.
private struct Stop {
    /// A process that has been killed may still wait for a disk.
    private static let waitAfterKill: Duration = .seconds(5)

    let stopped: [ProcessID]
    private var killed: [ProcessID] = []

    init(_ bundleID: String, _ invocation: Invocation) async throws {
        let grace = try invocation.arguments.seconds(Option.grace.name) ?? Limits.stopGrace
        if bundleID != Product.agentID { _ = try await invocation.app(bundleID) }
        let launched = SupervisedProgram.all(of: bundleID, in: try invocation.home.volatileFolder())
        let sandboxes = RunningSandbox.all(of: bundleID, in: try invocation.home.volatileFolder())
        let roots = sandboxes.map(\.root)
        let connected = try await invocation.ask(DismissApp(bundleID: bundleID))
        // A wrapper ends by itself when the program that it waits for has closed.
        let closing = Set(connected.asked.flatMap { sequence(first: $0, next: \.parent) })
        let silent = launched.map(\.process).filter { !closing.contains($0) && !connected.unasked.contains($0) }
        for process in connected.unasked { process.send(SIGTERM) }
        for process in silent where !roots.contains(process) { process.send(SIGTERM, toGroup: true) }
        // A sandbox is the app's even if it was started by hand, and whatever runs in it has never connected.
        for sandbox in sandboxes where !closing.contains(sandbox.root) { sandbox.send(SIGTERM) }
        stopped = Set(connected.asked + connected.unasked + launched.map(\.process) + roots).sorted { $0.pid < $1.pid }

        // A supervisor ends last, once it has written the exit status to the log.
        let awaited = stopped + launched.map(\.supervisor)
        if try await Self.wait(for: awaited, atMost: grace, on: invocation.loop) { return }
        killed = stopped.filter(\.isRunning)
        for program in launched { program.process.send(SIGKILL, toGroup: true) }
        for process in killed { process.send(SIGKILL) }
        guard try await Self.wait(for: awaited, atMost: Self.waitAfterKill, on: invocation.loop) else {
            let pids = awaited.filter(\.isRunning).map(\.pid).cell
            throw AppKineticsError(
                .timedOut, "Process \(pids) of \(bundleID) was killed, but has not ended. See: ps \(pids)")
        }
        guard !killed.isEmpty else { return }
        Console.say(
            "Warning: process \(killed.map(\.pid).cell) had not ended after \(grace.inSeconds), and was killed. Allow more with --grace."
        )
    }

    var fields: [String: Value] {
        ["stopped": .array(stopped.map(Self.number)), "killed": .array(killed.map(Self.number))]
    }

    private static func number(of process: ProcessID) -> Value { .integer(Int64(process.pid)) }

    /// Returns whether they have all ended.
    private static func wait(for processes: [ProcessID], atMost limit: Duration, on loop: EventLoop) async throws
        -> Bool
    {
        do {
            try await loop.withTimeout(limit) {
                for process in processes { try await process.exit(on: loop) }
            }
            return true
        } catch let error as AppKineticsError where error.code == .timedOut {
            return false
        }
    }
}
