import KineticsContainer
import KineticsModel
import KineticsProtocol
import KineticsSystem

extension Verb {
    static let backup: Verb = Verb(
        name: "backup", summary: "Write all apps, their data and the keyring to one file, while they run.",
        operands: [Operand("FILE")],
        details: "Containers stay encrypted, and no password is needed. An earlier backup under that name is replaced.",
        example: "appkinetics backup apps.akbackup"
    ) { invocation in
        let path = invocation.arguments[0]
        let (home, brokerFailure) = try await invocation.homeWithOrWithoutBroker()
        if let brokerFailure, try !Files.isPresent(home.registry) || Restoration(home: home).isPending {
            throw AppKineticsError(
                brokerFailure.code,
                "There is nothing to back up without the broker in \(home.data.quoted). \(brokerFailure)")
        }
        let lock = try await HomeLock.take(home, for: .backup, on: invocation.loop, onWait: Console.say)
        defer { withExtendedLifetime(lock) {} }
        let backup = Backup(home: home, registry: try await invocation.copyRegistry(of: home))
        // A container's files are all held open at once.
        DescriptorLimit.current = 1 << 20
        let outcome = try await Workers.run { checkCancellation in
            try backup.write(to: path, omitting: backup.checkHomeIsWhole(), checkCancellation: checkCancellation)
        }
        try report(on: outcome)
        let count = outcome.containers
        if (try? Keyring.read(from: home.keyrings[0]))?.unprotectedKey != nil {
            Console.say("Warning: there is no password, so anyone who has this file can read it.")
        }
        return Output(
            json: ["file": .string(path), "containers": .integer(Int64(count))],
            text: "Backed up \(count) container\(count == 1 ? "" : "s") to \(path.quoted).")
    }

    /// Throws where the backup is incomplete.
    private static func report(on outcome: Backup.Outcome) throws {
        for (app, count) in outcome.strays.sorted(by: <) {
            Console.say(
                "Warning: the sandboxed app \(app) has put links or overly deep folders in its container. They are none of its data, and \(count) were left out."
            )
        }
        guard !outcome.omissions.isEmpty else { return }
        let causes = outcome.omissions.sorted(by: <).map { "It lacks the sandboxed app \($0.key). \($0.value)" }
        throw AppKineticsError(
            .damaged,
            (["The backup is incomplete, and has replaced no complete one. All else is in \(outcome.path.quoted)."]
                + causes)
                .joined(separator: "\n"))
    }
}

extension Invocation {
    /// For what can be done on the data folder alone, as when its disk keeps the broker from starting.
    func homeWithOrWithoutBroker() async throws -> (home: Home, brokerFailure: AppKineticsError?) {
        do {
            return (try await servedHome(), nil)
        } catch let error as AppKineticsError where error.code == .brokerUnavailable {
            return (try home, error)
        }
    }

    /// The broker makes the copy where one runs. Either way it is made in memory, since the home's disk may be full.
    func copyRegistry(of home: Home) async throws -> RegistryCopy {
        let workFolder = try WorkFolder(home: home)
        defer { workFolder.remove() }
        return try await workFolder.withFolder { folder in
            if try !RegistryCopy.copyFiles(of: home, into: folder) { try await ask(CopyRegistry(folder: folder)) }
            return try RegistryCopy(in: folder, of: home)
        }
    }
}
