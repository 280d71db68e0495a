import KineticsModel
import KineticsProtocol
import KineticsSystem

extension Verb {
    static let appList: Verb = Verb(
        name: "app list", summary: "List the registered apps. Open any of them with app start.",
        example: "appkinetics app list"
    ) { invocation in
        let apps = try await invocation.ask(ListApps())
        let hasNames = apps.contains { $0.registration.name != nil }
        let hasTopics = apps.contains { $0.registration.topics != nil }
        let rows = apps.map { app in
            let registration = app.registration
            let name = hasNames ? [registration.name ?? "-"] : []
            let topics = hasTopics ? [(registration.topics ?? []).cell] : []
            return [registration.bundleID] + name + [app.state, app.user ?? "-", registration.services.cell] + topics
        }
        let header =
            ["APP"] + (hasNames ? ["NAME"] : []) + ["STATE", "USER", "PROVIDES"] + (hasTopics ? ["SUBSCRIBES"] : [])
        return Output(
            json: .array(apps.map(\.json)),
            text: Table.render(header: header, rows, empty: "No apps are registered. Add one with: appkinetics app add")
        )
    }

    static let appShow: Verb = Verb(
        name: "app show", summary: "Show one app's registration and state.", operands: [Operand("BUNDLE")],
        example: "appkinetics app show com.example.echo"
    ) { invocation in
        let app = try await invocation.app(invocation.arguments[0])
        let reach = await Reach(of: app.registration, invocation)
        let rows =
            app.registration.rows + (reach?.rows ?? []) + [
                ["Installed as:", app.registration.dropIn ?? "-"], ["Permissions:", app.permissions.cell],
                ["Bypass screens:", app.registration.bypassScreens.cell], ["State:", app.state],
                ["User:", app.user ?? "-"], ["Processes:", app.pids.cell],
            ] + (app.violation?.fields(separatedBy: "\n") ?? []).map { ["Compliance:", $0] }
        let fields = app.json.dictionary?.merging(["reach": reach?.json ?? .null]) { $1 }
        return Output(json: .dictionary(fields ?? [:]), text: Table.render(rows))
    }
}

extension Invocation {
    func app(_ bundleID: String) async throws -> AppSummary {
        guard let app = try await ask(ListApps(bundleID: bundleID)).first else {
            throw AppKineticsError.violation("no app")
        }
        return app
    }
}

extension AppSummary {
    var state: String {
        if !isInstalled { return "not installed" }
        if !isEntitled { return "not entitled" }
        if isLockedOut { return "locked" }
        if isBlocked { return "blocked" }
        if user == nil { return "not activated" }
        return pids.isEmpty ? "activated" : "running"
    }

    func warnOfViolation() {
        if let violation { Console.say("Warning: \(registration.bundleID) is blocked. \(violation)") }
    }

    /// The first line, which leaves out the update's URL.
    var causeOfViolation: String? { violation?.firstLine }

    var permissions: [String] {
        registration.permissions.filter { !invalidPermissions.contains($0) }.map(\.kind.rawValue)
    }

    var json: Value {
        let standing: [String: Value] = [
            "activated": .bool(user != nil), "user": .optional(user), "installed": .bool(isInstalled),
            "entitled": .bool(isEntitled), "locked": .bool(isLockedOut), "blocked": .bool(isBlocked),
            "violation": .optional(violation),
            "permissions": .strings(permissions), "bypassScreens": .strings(registration.bypassScreens),
            "dropIn": .optional(registration.dropIn), "pids": .array(pids.map { .integer(Int64($0)) }),
        ]
        return .dictionary(registration.fields.merging(standing) { $1 })
    }
}

extension ServiceKey {
    var json: Value { ["id": .string(id), "version": .string(version.description)] }
}

extension Value {
    static func optional(_ text: String?) -> Value { text.map(Value.string) ?? .null }
    static func strings(_ texts: [String]) -> Value { .array(texts.map(Value.string)) }
}
