import KineticsModel
import KineticsProtocol

extension Verb {
    static let appPolicyInspect: Verb = Verb(
        name: "app-policy inspect",
        summary: "Print a policy definition's defaults as the app would get them, without a broker.",
        operands: [Operand("FILE")], example: "appkinetics app-policy inspect policy.xml"
    ) { invocation in
        .alwaysJSON(try await invocation.policyDefinition(in: invocation.arguments[0]).values, indented: true)
    }

    static let appPolicyDefine: Verb = Verb(
        name: "app-policy define", summary: "Give an app a policy definition.",
        operands: [Operand("BUNDLE"), Operand("FILE")],
        details: "Settings made under an earlier definition stay, where they still fit.",
        example: "appkinetics app-policy define com.example.notes policy.xml"
    ) { invocation in
        let bundleID = invocation.arguments[0]
        let report = try await invocation.ask(
            ChangeAppPolicy(bundleID: bundleID, definition: invocation.policyDefinition(in: invocation.arguments[1])))
        for name in report.droppedOverrides {
            Console.say("Warning: the value set for \(name.quoted) does not fit the new definition, and was dropped.")
        }
        return Output(json: report.values, text: "Defined the policy of \(bundleID).")
    }

    static let appPolicySet: Verb = Verb(
        name: "app-policy set", summary: "Change one setting of an app's policy.",
        operands: [Operand("BUNDLE"), Operand("KEY"), Operand("JSON")],
        details:
            "Where two settings share a key, put the section before it, as in display.tabs. The value null restores the default.",
        example: "appkinetics app-policy set com.example.notes GD_SDK_Security_AllowBypassUnlock true"
    ) { invocation in
        let key = invocation.arguments[1]
        let value = try JSONReader.read(invocation.arguments[2].nativeBytes, source: "The value of \(key.quoted)")
        return Output(
            json: try await invocation.ask(ChangeAppPolicy(bundleID: invocation.arguments[0], key: key, value: value))
                .values, text: "Set \(key.printable).")
    }

    static let appPolicyShow: Verb = Verb(
        name: "app-policy show", summary: "Print an app's policy as the app gets it.", operands: [Operand("BUNDLE")],
        example: "appkinetics app-policy show com.example.notes"
    ) { invocation in
        .alwaysJSON(try await invocation.ask(ChangeAppPolicy(bundleID: invocation.arguments[0])).values, indented: true)
    }
}

extension Invocation {
    fileprivate func policyDefinition(in path: String) async throws -> AppPolicy {
        try PolicyDefinitionReader.read(await readDocument(path), source: path.quoted)
    }
}
