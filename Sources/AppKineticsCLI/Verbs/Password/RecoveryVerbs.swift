import AppKinetics
import KineticsProtocol
import KineticsSystem

extension Verb {
    static let recoveryCodeCreate: Verb = Verb(
        name: "recovery-code create", summary: "Print a code that resets a forgotten password.",
        details:
            "It replaces any earlier code. Keep it away from this machine: with a copy of the disk, it opens everything.",
        isDestructive: true, example: "appkinetics recovery-code create"
    ) { invocation in
        try await invocation.person.createRecoveryCode { code in
            let output = Output(json: ["recoveryCode": .string(code)], text: code)
            do {
                try output.write(asJSON: invocation.arguments.has(Option.json.name))
                if try Descriptor.standardOutput.status().isRegularFile { try Descriptor.standardOutput.sync() }
            } catch let error as AppKineticsError {
                throw AppKineticsError(error.code, "\(error.message)\nAn earlier recovery code still works.")
            }
        }
        return .none
    }

    static let recover: Verb = Verb(
        name: "recover", summary: "Set a new password with the recovery code, or unlock an app with an unlock key.",
        options: [
            Option(
                "--as", value: "BUNDLE",
                help: "Take this app's unlock key, which lifts its remote lock and allows more tries at the password.")
        ],
        details: "The code or key is read from standard input. All data is kept.", example: "appkinetics recover"
    ) { invocation in
        guard let bundleID = invocation.arguments.value("--as") else {
            try await invocation.person.recover(
                with: invocation.readCode("recovery code", missingIs: .invalidRecoveryCode))
            return Output(json: ["recovered": true], text: "The new password is set.")
        }
        try await invocation.ask(RedeemUnlockKey(bundleID: bundleID, key: invocation.readCode("unlock key")))
        return Output(json: ["bundleID": .string(bundleID), "recovered": true], text: "Unlocked \(bundleID).")
    }

    static let reset: Verb = Verb(
        name: "reset", summary: "Start afresh with no password, and set the old data aside.", options: [.yes],
        details: "Registrations and policy stay. Every app must be activated again, and starts empty.",
        isDestructive: true, example: "appkinetics reset"
    ) { invocation in
        try await invocation.confirm("Set every app's data aside and start afresh?")
        let folder = try await invocation.askInTurn(ResetHome())
        return Output(
            json: ["setAside": .string(folder)], text: "Reset. The old containers and keyring are in \(folder.quoted).")
    }
}
