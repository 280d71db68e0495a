import AppKinetics
import KineticsBridge
import KineticsSystem

/// An `ak_task`: an operation under way, whose outcome a thread of the program's waits for or is told of.
final class TaskBox: Exported, Sendable {
    enum Status { case pending, progressed, done }

    enum Outcome: Sendable {
        case ready(Result<Value, any Error>)
        /// The thread that takes it decodes it, and only then do its attachments get handles.
        case reply(DirectCall.Outcome)
    }

    private enum Work {
        case task(Task<Void, Never>)
        case call(DirectCall)
    }

    private struct State {
        /// Nil once it has ended.
        var work: Work?
        var outcome: Outcome?
        var progress: CallProgress?
        var watch: Inbox.Watch?
        var isFreed: Bool = false
    }

    private static let takenAlready: Outcome = .ready(
        .failure(AppKineticsError(.invalidArgument, "The task's result has been taken already.").delivered(.unknown)))

    /// Nil where C gave no app, or the process is a fork.
    private let app: AppBox?
    private let state: Monitor<State> = Monitor(State())

    init(of app: AppBox?) { self.app = app }

    /// A task that cannot start has that failure as its outcome. `findApp` gives the app whose inbox may report it.
    @inline(__always) static func starting(for findApp: () throws -> AppBox, _ start: (AppBox) throws -> TaskBox)
        -> OpaquePointer
    {
        do {
            return try start(findApp()).owned
        } catch {
            let task = TaskBox(of: try? findApp())
            task.end(with: .ready(.failure(error)))
            return task.owned
        }
    }

    // MARK: From the library

    func run(on loop: EventLoop, _ work: @escaping Bridge.Work) {
        let task = Task(executorPreference: loop) { [self] in
            do {
                end(with: .ready(.success(try await work())))
            } catch {
                end(with: .ready(.failure(error)))
            }
        }
        begin(.task(task))
    }

    func follow(_ call: DirectCall) { begin(.call(call)) }

    func note(_ progress: CallProgress) {
        state.changeAndWake { state in
            state.progress = progress
            app?.inbox.report(&state.watch)
        }
    }

    func end(with outcome: Outcome) {
        var isUnwanted = false
        state.changeAndWake { state in
            state.work = nil
            state.outcome = outcome
            isUnwanted = state.isFreed
            app?.inbox.report(&state.watch)
        }
        if isUnwanted { discard(outcome) }
    }

    // MARK: From the program

    func wait(milliseconds: Int32) -> Status {
        let status: Status? = state.wait(milliseconds: app?.allowedWait(milliseconds) ?? 0) { state in
            if state.progress != nil { return .progressed }
            return state.outcome == nil ? nil : .done
        }
        return status ?? .pending
    }

    func takeProgress() -> CallProgress? { state.withLock { $0.progress.take() } }

    func takeResult() throws -> ValueBox {
        while true {
            switch state.wait(milliseconds: app?.allowedWait(-1) ?? 0, for: Self.takeOutcome) {
            case .ready(let result): return ValueBox(try result.get())
            case .reply(let decode):
                let reply = try decode()
                if reply.attachments.isEmpty { return ValueBox(replyWith: reply.params) }
                return ValueBox(try app?.bridge().handles.describe(reply) ?? .null)
            case nil: try app?.checkMayBlock()
            }
        }
    }

    func watch(tag: UInt64) {
        state.withLock { state in
            app?.inbox.forget(&state.watch)
            state.watch = Inbox.Watch(tag: tag)
            if state.outcome != nil || state.progress != nil { app?.inbox.report(&state.watch) }
        }
    }

    func cancel() { cancel(state.withLock { $0.work }) }

    func free() {
        let last = state.withLock { state in
            state.isFreed = true
            app?.inbox.forget(&state.watch)
            return (work: state.work, outcome: Self.takeOutcome(&state))
        }
        cancel(last.work)
        if let outcome = last.outcome { discard(outcome) }
    }

    private func begin(_ work: Work) {
        state.withLock { state in
            if state.outcome == nil { state.work = work }
        }
    }

    private func cancel(_ work: Work?) {
        switch work {
        case .task(let task): task.cancel()
        case .call(let call): call.cancel()
        case nil: break
        }
    }

    private func discard(_ outcome: Outcome) {
        guard case .ready(.success(let result)) = outcome else { return }
        try? app?.bridge().handles.release(namedIn: result)
    }

    private static func takeOutcome(_ state: inout State) -> Outcome? {
        state.outcome == nil ? nil : exchange(&state.outcome, with: takenAlready)
    }
}
