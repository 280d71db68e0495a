import AppKinetics
import KineticsCatalog
import KineticsModel
import KineticsProtocol

extension Verb {
    static let policyShow: Verb = Verb(
        name: "policy show", summary: "Show the policy in force.", example: "appkinetics policy show --json"
    ) { invocation in
        try await invocation.policyOutput()
    }

    static let policySet: Verb = Verb(
        name: "policy set", summary: "Change one key of the policy.", operands: [Operand("KEY"), Operand("JSON")],
        options: [.yesToWipes],
        details: "It applies to running apps at once. The value null restores the default.",
        example: #"appkinetics policy set disabled '[{"service": "com.good.gfeservice.send-email"}]'"#
    ) { invocation in
        let key = invocation.arguments[0]
        let text = invocation.arguments[1]
        let value = try JSONReader.read(text.nativeBytes, source: "The value of \(key.quoted)", allowComments: true)
        try await invocation.change(ChangePolicy(settings: [key: value], replacesAll: false))
        return Output(json: try await invocation.policyOutput().json, text: "Set \(key.printable).")
    }

    static let policyApply: Verb = Verb(
        name: "policy apply", summary: "Replace the policy with a JSON file.", operands: [Operand("FILE")],
        options: [.yesToWipes],
        details: "Keys that the file leaves out get their defaults. A file with any fault changes nothing.",
        isDestructive: true, example: "appkinetics policy apply policy.json"
    ) { invocation in
        let source = invocation.arguments[0].quoted
        let document = try Document.json(await invocation.readDocument(invocation.arguments[0]), source: source)
        _ = try Document.reading(source) { try Policy(document) }
        try await invocation.change(ChangePolicy(settings: try Fields(document).entries, replacesAll: true))
        return Output(json: try await invocation.policyOutput().json, text: "Applied \(source).")
    }
}

extension Option {
    fileprivate static let yesToWipes: Option = Option("--yes", help: "Do not ask before compliance rules wipe apps.")
        .destructive
}

extension Invocation {
    func unmatchedNames(in report: PolicyReport) async throws -> [UnmatchedName] {
        // A newer broker may report keys that this program does not know.
        let policy = try Policy(.dictionary(report.settings.filter { Policy.defaults[$0.key] != nil }))
        let names = PolicyNames(
            apps: try await ask(ListApps()).map(\.registration), definitions: try await definitions(),
            universalServices: ForegroundService.all)
        return names.unmatched(in: policy)
    }

    fileprivate func policyOutput() async throws -> Output {
        let report = try await ask(FetchPolicy())
        if let problem = report.managedProblem {
            Console.say("Warning: the last good managed policy is in force. \(problem)")
        }
        for name in try await unmatchedNames(in: report) { Console.say("Warning: \(name.message)") }
        let rows = report.settings.sorted { $0.key < $1.key }.map {
            [$0.key, $0.value.description + (report.managedKeys.contains($0.key) ? " (managed)" : "")]
        }
        return Output(json: .dictionary(report.settings), text: Table.render([["KEY", "VALUE"]] + rows))
    }

    /// Changes the policy, and has the keyring follow at once where that can be done. Otherwise the next unlock does it.
    fileprivate func change(_ change: ChangePolicy) async throws {
        if let rules = change.settings["compliance"] { try await confirmWipes(under: rules) }
        try await ask(change)
        let status = try await ask(FetchStatus())
        let wantsPassword = try await ask(FetchPolicy()).settings["requirePassword"] == true
        guard let keyring = status.keyring, keyring.hasPassword != wantsPassword else { return }
        do {
            guard WaitingPrompter().canAsk || status.apps.contains(where: \.holdsGroupKey) else {
                throw AppKineticsError(.locked, "Nobody can be asked for it here.")
            }
            try await person.unlock()
        } catch let error as AppKineticsError where error.code != .cancelled {
            Console.say(
                "The policy is set, but the password is not \(wantsPassword ? "chosen" : "removed") yet. \(error)\nFinish with: appkinetics unlock"
            )
        }
    }

    /// A slip in a version would otherwise cost data, now or when an app is next used.
    private func confirmWipes(under rules: Value) async throws {
        let compliance = try Policy(["compliance": rules]).compliance
        let usual = ComplianceRules.Process(library: try Version(Product.version), isTraced: false)
        let doomed = try await ask(ListApps()).filter { $0.user != nil }.map(\.registration).filter {
            compliance.violation(by: $0, with: [usual])?.wipes == true
        }
        guard !doomed.isEmpty else { return }
        try await confirm(
            "Destroy all data of \(doomed.map(\.bundleID).joined(separator: ", ")), as these rules order?")
    }
}
