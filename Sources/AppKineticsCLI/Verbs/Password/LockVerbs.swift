import AppKinetics
import KineticsProtocol

extension Verb {
    static let lock: Verb = Verb(
        name: "lock", summary: "Lock all apps now, as the idle timer would.",
        details: "Running apps keep working in the background. New processes need the password.",
        isDestructive: true, example: "appkinetics lock"
    ) { invocation in
        try await invocation.ask(LockHome())
        return Output(json: ["locked": true], text: "Locked.")
    }

    static let unlock: Verb = Verb(
        name: "unlock", summary: "Give the password ahead of time, or for a command that is waiting for it.",
        example: "appkinetics unlock"
    ) { invocation in
        try await invocation.person.unlock()
        return Output(json: ["locked": false], text: "Unlocked.")
    }

    static let passwd: Verb = Verb(
        name: "passwd", summary: "Change the password of all apps.", example: "appkinetics passwd"
    ) { invocation in
        try await invocation.person.changePassword()
        return Output(json: ["changed": true], text: "The password has been changed.")
    }
}
