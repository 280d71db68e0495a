import AppKinetics
import FoundationEssentials
import KineticsProtocol
import KineticsServices

extension Verb {
    static let clipboardCopy: Verb = Verb(
        name: "clipboard copy", summary: "Put standard input on the secure clipboard.",
        options: [.actAs, Option("--private", help: "Keep it off the desktop's clipboard, whatever policy allows.")],
        details:
            "It stays until the next lock. The desktop's clipboard gets it too, unless policy prevents data leakage.",
        example: "appkinetics clipboard --as com.example.notes copy --private <plan.md"
    ) { invocation in
        Secrecy.begin()
        let bytes: [UInt8]
        do {
            bytes = try await invocation.readInput(limit: Limits.clipboardBytes)
        } catch let error as AppKineticsError where error.code == .limitExceeded {
            throw ClipboardService.tooLarge
        }
        // Ctrl-C also ends the program that writes the input, and the part that came must not pass for the whole.
        try invocation.interruption.check()
        let params: Value = ["data": .bytes(Data(bytes)), "private": .bool(invocation.arguments.has("--private"))]
        return Output(json: try await invocation.callClipboard("copy", params), text: nil)
    }

    static let clipboardPaste: Verb = Verb(
        name: "clipboard paste", summary: "Write the secure clipboard to standard output.", options: [.actAs],
        details: "It gives the desktop's clipboard if that is newer, unless policy prevents data leakage.",
        example: "appkinetics clipboard --as com.example.notes paste"
    ) { invocation in
        try await invocation.output(of: invocation.callClipboard("paste"), orBytesOf: "data")
    }

    static let clipboardClear: Verb = Verb(
        name: "clipboard clear", summary: "Empty the secure clipboard.", options: [.actAs], isDestructive: true,
        example: "appkinetics clipboard --as com.example.notes clear"
    ) { invocation in
        _ = try await invocation.callClipboard("clear")
        return Output(json: [:], text: nil)
    }
}

extension Invocation {
    /// The reply where JSON is wanted, and otherwise one of its fields, byte for byte.
    func output(of reply: Value, orBytesOf field: String) async throws -> Output {
        guard !arguments.has(Option.json.name) else { return Output(json: reply, text: nil) }
        try await StandardOutput.write(Array(reply[field]?.bytes ?? Data()))
        return .none
    }

    fileprivate func callClipboard(_ method: String, _ params: Value = .null) async throws -> Value {
        try await actingByAnyRoute { acting in
            do {
                return try await acting.call(.clipboard, method, params)
            } catch let error as AppKineticsError
                where [.applicationNotFound, .launchFailed].contains(error.code) && !Self.isInSandbox
            {
                try await setUp(.clipboard, for: app(arguments.required(Option.actAs.name)).user)
                return try await acting.call(.clipboard, method, params)
            }
        }
    }
}
