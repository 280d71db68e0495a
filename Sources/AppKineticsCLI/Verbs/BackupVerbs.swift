import KineticsCatalog
import KineticsContainer
import KineticsModel
import KineticsSystem
import KineticsWire

extension Verb {
    static let backup: Verb = Verb(
        name: "backup", summary: "Write all apps, their data and the keyring to one file, while they run.",
        operands: [Operand("FILE")],
        details: "Containers stay encrypted, and no password is needed. An earlier backup under that name is replaced.",
        example: "appkinetics backup apps.akbackup"
    ) { invocation in
        let (path, status) = (invocation.arguments[0], try await invocation.ask(FetchStatus()))
        let count = try await invocation.inWorkspace { backup, workspace in
            try await invocation.ask(CopyRegistry(folder: workspace))
            // Every file that changes in place is held open at once.
            DescriptorLimit.current = 1 << 20
            return try await Workers.run {
                try backup.write(
                    to: path, workspace: workspace, isDevelopment: status.development, checkCancellation: $0)
            }
        }
        if status.keyring?.hasPassword == false {
            Console.say("Warning: there is no password, so anyone who has this file can read it.")
        }
        return Output(
            json: ["file": .string(path), "containers": .integer(Int64(count))],
            text: "Backed up \(count) container\(count == 1 ? "" : "s") to \(path.quoted).")
    }

    static let restore: Verb = Verb(
        name: "restore", summary: "Fill an empty home from a backup.", operands: [Operand("FILE")],
        details:
            "It works with or without a running broker. The password is the one that was set when the backup was made.",
        example: "appkinetics restore apps.akbackup"
    ) { invocation in
        let (path, home, status) = (
            invocation.arguments[0], try invocation.home, try? await invocation.ask(FetchStatus())
        )
        try await invocation.inWorkspace { backup, workspace in
            try await Workers.run {
                try backup.prepareRestore(
                    from: path, workspace: workspace, expectingDevelopment: status?.development, checkCancellation: $0)
            }
            let data = try Files.openFolder(home.data)
            guard try !data.lock(wait: false) else {
                return try withExtendedLifetime(data) { try backup.finishRestore() }
            }
            try await reloadBroker(invocation)
        }
        return Output(
            json: ["file": .string(path), "restored": true],
            text: "Restored \(path.quoted). Check that each app's program is here with: appkinetics doctor")
    }

    /// The broker finishes the restore as it starts anew. It has done so when it answers again.
    private static func reloadBroker(_ invocation: Invocation) async throws {
        try await invocation.loop.withTimeout(
            Limits.resumption,
            throwing: AppKineticsError(
                .brokerUnavailable, "The restore is done when the broker next starts. Restart it.")
        ) {
            let ended = Promise<Void>()
            try await invocation.administering { link in
                invocation.loop.withLock { link.onEnd = { _ in ended.succeed(()) } }
                try await link.request(Reload())
                try await ended.value
            }
            while (try? await invocation.ask(FetchStatus())) == nil {
                try await invocation.loop.sleep(for: .milliseconds(10))
            }
        }
    }
}

extension Invocation {
    fileprivate func inWorkspace<Result>(_ body: (Backup, String) async throws -> Result) async throws -> Result {
        let backup = Backup(home: try home)
        let workspace = try backup.claimWorkspace()
        defer { withExtendedLifetime(workspace.lock) { try? backup.clear(workspace.path) } }
        return try await body(backup, workspace.path)
    }
}
