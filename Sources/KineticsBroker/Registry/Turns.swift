import KineticsSystem

/// Lets tasks on the loop do something one at a time. Apps are served in rotation, so a long queue delays only its own app.
final class Turns {
    /// The bundle ID that a task acts for, or nil for the user and the broker itself.
    typealias Owner = String?

    private var isTaken: Bool = false
    private var waiting: [Owner: Queue<Promise<Void>>] = [:]
    /// Each owner that has a task waiting, once.
    private var rotation: Queue<Owner> = Queue()

    func take<Result>(for owner: Owner = nil, _ body: () async throws -> Result) async rethrows -> Result {
        await begin(for: owner)
        defer { end() }
        return try await body()
    }

    /// Gives up the turn for the length of `body`, and then waits for another. Call it only within a turn.
    func stepAside<Success>(_ body: () async throws -> Success) async throws -> Success {
        end()
        let outcome: Result<Success, any Error>
        do {
            outcome = .success(try await body())
        } catch {
            outcome = .failure(error)
        }
        await begin(for: nil)
        return try outcome.get()
    }

    private func begin(for owner: Owner) async {
        guard isTaken else {
            isTaken = true
            return
        }
        let turn = Promise<Void>()
        if waiting[owner] == nil { rotation.append(owner) }
        waiting[owner, default: Queue()].append(turn)
        try? await turn.uncancellableValue
    }

    private func end() {
        guard let owner = rotation.popFirst() else {
            isTaken = false
            return
        }
        waiting[owner]?.popFirst()?.succeed(())
        if waiting[owner]?.isEmpty == true {
            waiting[owner] = nil
        } else {
            rotation.append(owner)
        }
    }
}
