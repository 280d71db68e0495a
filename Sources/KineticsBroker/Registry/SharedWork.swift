import KineticsSystem

/// Lets tasks on the loop that want the same thing at the same time have it worked out once.
final class SharedWork<Key: Hashable, Result: Sendable> {
    /// There is an entry for each key that is being worked on.
    private var waiters: [Key: [Promise<Result>]] = [:]

    func result(for key: Key, _ work: () async -> Result) async -> Result {
        if waiters[key] != nil {
            let shared = Promise<Result>()
            waiters[key]?.append(shared)
            if let result = try? await shared.uncancellableValue { return result }
        }
        waiters[key] = []
        let result = await work()
        for waiter in waiters.removeValue(forKey: key) ?? [] { waiter.succeed(result) }
        return result
    }
}
