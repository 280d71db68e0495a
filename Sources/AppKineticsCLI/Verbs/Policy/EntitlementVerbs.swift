import KineticsModel
import KineticsProtocol

extension Verb {
    static let entitlementList: Verb = Verb(
        name: "entitlement list", summary: "List what the user is entitled to.", example: "appkinetics entitlement list"
    ) { invocation in
        let entitlements = try await invocation.ask(ListEntitlements())
        return try Output(
            encoding: entitlements,
            text: Table.render(
                header: ["ENTITLEMENT", "VERSION"], entitlements.map { [$0.id, $0.version.description] },
                empty: "There are none."))
    }

    static let entitlementGrant: Verb = Verb(
        name: "entitlement grant", summary: "Entitle the user to an app's version, or to a feature.",
        operands: [Operand("ID[@VERSION]")],
        details: "Registering an app does this for it.",
        example: "appkinetics entitlement grant com.example.notes.export@1.0.0.0"
    ) { invocation in
        let wanted = try ServiceRequirement(invocation.arguments[0])
        try await invocation.ask(ChangeEntitlement(id: wanted.id, version: wanted.version, isGranted: true))
        return try Output(
            encoding: Entitlement(id: wanted.id, version: wanted.version ?? .initial),
            text: "Granted \(wanted.id)@\(wanted.version ?? .initial).")
    }

    static let entitlementWithdraw: Verb = Verb(
        name: "entitlement withdraw", summary: "Withdraw an entitlement, with effect at once.",
        operands: [Operand("ID[@VERSION]")], options: [.yes],
        details:
            "With a version, apps of that version are shut until it is granted again. Without one, apps with that entitlement ID are wiped.",
        isDestructive: true, example: "appkinetics entitlement withdraw com.example.notes@1.0.0.0"
    ) { invocation in
        let wanted = try ServiceRequirement(invocation.arguments[0])
        let appsToWipe = try await invocation.ask(ListApps()).map(\.registration).filter {
            wanted.version == nil && $0.entitlement.id == wanted.id
        }
        if !appsToWipe.isEmpty {
            try await invocation.confirm("This destroys all data of \(appsToWipe.map(\.bundleID).cell). Go on?")
        }
        let request = ChangeEntitlement(id: wanted.id, version: wanted.version, isGranted: false)
        let wiped = wanted.version == nil ? try await invocation.askInTurn(request) : try await invocation.ask(request)
        return Output(
            json: ["id": .string(wanted.id), "wiped": .strings(wiped)],
            text: "Withdrew \(invocation.arguments[0])." + (wiped.isEmpty ? "" : " Wiped \(wiped.cell)."))
    }
}
