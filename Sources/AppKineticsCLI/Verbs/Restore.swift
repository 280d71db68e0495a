import KineticsContainer
import KineticsModel
import KineticsProtocol
import KineticsSystem

extension Verb {
    static let restore: Verb = Verb(
        name: "restore", summary: "Fill an empty home from a backup.", operands: [Operand("FILE")],
        details:
            "It works with or without a running broker. The password is the one that was set when the backup was made.",
        isDestructive: true, example: "appkinetics restore apps.akbackup"
    ) { invocation in
        let path = invocation.arguments[0]
        let (home, brokerFailure) = try await invocation.homeWithOrWithoutBroker()
        let isDevelopment = brokerFailure == nil ? try await invocation.ask(FetchStatus()).development : nil
        try Files.makePrivateFolder(home.data)
        let lock = try await HomeLock.take(home, for: .restore, on: invocation.loop, onWait: Console.say)
        let restoration = Restoration(home: home)
        defer { withExtendedLifetime(lock) { try? restoration.discardWorkspace() } }
        let workspace = try await Workers.run {
            try restoration.prepare(from: path, expectingDevelopment: isDevelopment, checkCancellation: $0)
        }
        // A task of its own: from here on Ctrl-C would only leave it open whether the restore has happened.
        try await Task(executorPreference: invocation.loop) { try await commit(restoration, of: home, invocation) }
            .value
        withExtendedLifetime(workspace) {}
        if brokerFailure != nil, home.root == nil {
            Console.say("No broker runs, so the data is in \(home.data.quoted), as this shell's XDG_DATA_HOME has it.")
        }
        return Output(
            json: ["file": .string(path), "restored": true],
            text: "Restored \(path.quoted). Check that each app's program is here with: appkinetics doctor")
    }

    /// A running broker finishes the restore as it starts anew. It has done so when it answers again.
    private static func commit(_ restoration: Restoration, of home: Home, _ invocation: Invocation) async throws {
        let data = try Files.openFolder(home.data)
        if try data.lock(wait: false) {
            try restoration.commit()
            try withExtendedLifetime(data) { _ = try restoration.finish() }
            return
        }
        let silence = AppKineticsError(
            .brokerUnavailable, "The broker has not come back with the restored data. See why with: appkinetics doctor")
        try await invocation.loop.withTimeout(Limits.resumption, throwing: silence) {
            let ended = Promise<Void>()
            try await invocation.administering { link in
                invocation.loop.withLock { link.onEnd = { _ in ended.succeed(()) } }
                do {
                    try await link.request(CommitRestore())
                } catch let error as AppKineticsError {
                    guard error.code == .unsupportedVersion, try restoration.suitsFirstRelease else { throw error }
                    try restoration.commit()
                    try await link.request(Reload())
                }
                try await ended.value
            }
            while (try? await invocation.ask(FetchStatus())) == nil {
                try await invocation.loop.sleep(for: .milliseconds(10))
            }
        }
    }
}
