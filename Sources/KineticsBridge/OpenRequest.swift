import AppKinetics
import KineticsSystem

/// A request or an event that a client has been handed. The client says its items and its answer from any thread, and
/// the handler's task carries them out, in their order.
package final class OpenRequest: Sendable {
    private enum Step {
        case item(Content, sent: Promise<Void>)
        case answer(Result<Content?, any Error>)
    }

    private struct State {
        var steps: Queue<Step> = Queue()
        var change: Promise<Void>?
        /// Set once it is answered or cancelled.
        var isClosed: Bool = false
    }

    static let gone: AppKineticsError = AppKineticsError(
        .cancelled, "That request is not open. It has been answered, or its caller has gone.")

    /// Nil for an event.
    package let request: Request?
    private let state: Guarded<State> = Guarded(State())

    package init(_ request: Request?) { self.request = request }

    // MARK: From the client

    /// Only the first answer counts.
    package func answer(with outcome: Result<Content?, any Error>) { add(.answer(outcome)) }

    /// The result is kept once the item has been sent. An item that cannot be sent ends its stream, so that none has a gap.
    package func yield(_ item: Result<Content, any Error>) -> Promise<Void> {
        let sent = Promise<Void>()
        switch item {
        case .success(let content):
            if !add(.item(content, sent: sent)) { sent.fail(Self.gone) }
        case .failure(let error):
            answer(with: .failure(error))
            sent.fail(error)
        }
        return sent
    }

    // MARK: From the handler

    /// Sends the items, and returns the answer. `onAbandon` runs if the request ends before the client has answered.
    @inline(__always) package func outcome(onAbandon: () -> Void) async throws -> Reply? {
        defer {
            if close() { onAbandon() }
        }
        while true {
            switch takeStep() {
            case nil: try await waitForStep()
            case .item(let item, let sent): try await send(item, then: sent)
            case .answer(let outcome):
                guard let answer = try outcome.get() else { return nil }
                let attachments = answer.hasAttachments ? try await answer.attachments() : []
                return Reply(params: answer.params, attachments: attachments, foreground: answer.foreground)
            }
        }
    }

    private func send(_ item: Content, then sent: Promise<Void>) async throws {
        do {
            guard let request else { throw AppKineticsError(.invalidParams, "An event has no items.") }
            try await request.yield(item.params, attachments: item.attachments())
            sent.succeed(())
        } catch {
            sent.fail(error)
            throw error
        }
    }

    private func takeStep() -> Step? { state.withLock { $0.steps.popFirst() } }

    private func waitForStep() async throws {
        let change = Promise<Void>()
        let mustWait = state.withLock { state in
            state.change = change
            return state.steps.isEmpty
        }
        if mustWait { try await change.value }
    }

    /// Returns false where the request is closed.
    @discardableResult
    private func add(_ step: Step) -> Bool {
        var waiting: Promise<Void>?
        defer { waiting?.succeed(()) }
        return state.withLock { state in
            guard !state.isClosed else { return false }
            if case .answer = step { state.isClosed = true }
            state.steps.append(step)
            waiting = state.change.take()
            return true
        }
    }

    /// Returns whether it was still open.
    @discardableResult
    package func close() -> Bool {
        let last = state.withLock { exchange(&$0, with: State(isClosed: true)) }
        for case .item(_, let sent) in last.steps.elements { sent.fail(Self.gone) }
        return !last.isClosed
    }
}
