import KineticsModel

/// One thing that `doctor` looked at.
struct Finding: Encodable {
    enum Level: String, Encodable { case ok, warning, problem }

    /// Something that a check has found wrong.
    struct Trouble {
        let level: Level
        let message: String
        let fix: String

        static func problem(_ message: String, fix: String) -> Trouble {
            Trouble(level: .problem, message: message, fix: fix)
        }

        static func warning(_ message: String, fix: String) -> Trouble {
            Trouble(level: .warning, message: message, fix: fix)
        }
    }

    let check: String
    let level: Level
    let message: String
    /// The command that mends it.
    var fix: String?

    /// The findings of one check. Where it has no troubles, that is one finding with the message `good`.
    static func all(_ check: String, _ troubles: [Trouble], otherwise good: String)
        -> [Finding]
    {
        troubles.isEmpty
            ? [Finding(check: check, level: .ok, message: good)]
            : troubles.map { Finding(check: check, level: $0.level, message: $0.message, fix: $0.fix) }
    }
}

extension Finding {
    static func all(for invocation: Invocation) async throws -> [Finding] {
        try invocation.checkMayAdminister()
        let machine = MachineChecks(home: try invocation.home, loop: invocation.loop)
        var findings = machine.permissions() + (await machine.units()) + (await machine.prompts())
        do {
            findings = try await BrokerChecks(invocation).all(sockets: machine.sockets()) + findings
        } catch let error as AppKineticsError where error.code != .cancelled {
            findings.insert(machine.brokerFailure(error), at: 0)
        }
        findings += try await StorageChecks(invocation: invocation, startCommand: machine.startCommand).all()
        return findings + (await SandboxChecks(invocation: invocation).all())
    }
}

extension Verb {
    static let doctor: Verb = Verb(
        name: "doctor", summary: "Check the set-up, and give the command that fixes each finding.",
        operands: [.optional("FILE")],
        options: [Option("--report", help: "Write one file for a bug report, with no secrets or parameters in it.")],
        details: """
            It exits with 1 if there is a problem, and with 0 if there are only warnings. A report goes to FILE, to standard
            output for -, and by default to a new file in this folder. It exits with 0 once that is written.
            """,
        example: "appkinetics doctor"
    ) { invocation in
        if invocation.arguments.has("--report") {
            return try await BugReport(invocation: invocation).write(to: invocation.arguments.optional(0))
        }
        guard invocation.arguments.operands.isEmpty else { throw UsageError("FILE is only for --report.") }
        let findings = try await Finding.all(for: invocation)
        var rows: [[String]] = []
        for finding in findings {
            rows.append([finding.level.rawValue, finding.check, finding.message])
            if let fix = finding.fix { rows.append(["", "", "Fix: \(fix)"]) }
        }
        let isHealthy = !findings.contains { $0.level == .problem }
        var output = Output(
            json: ["ok": .bool(isHealthy), "findings": try Value(encoding: findings)], text: Table.render(rows))
        output.status = isHealthy ? 0 : 1
        return output
    }
}
