import KineticsModel
import KineticsProtocol
import KineticsSystem

extension Verb {
    static let appList: Verb = Verb(
        name: "app list", summary: "List the registered apps.", example: "appkinetics app list"
    ) { invocation in
        let apps = try await invocation.ask(ListApps())
        let hasTopics = apps.contains { !$0.topics.isEmpty }
        let rows = apps.map {
            [$0.registration.bundleID, $0.state, $0.user ?? "-", $0.registration.services.cell]
                + (hasTopics ? [$0.topics.cell] : [])
        }
        return Output(
            json: .array(apps.map(\.json)),
            text: Table.render(
                header: ["APP", "STATE", "USER", "PROVIDES"] + (hasTopics ? ["SUBSCRIBES"] : []), rows,
                empty: "No apps are registered. Add one with: appkinetics app register"))
    }

    static let appShow: Verb = Verb(
        name: "app show", summary: "Show one app's registration and state.", operands: [Operand("BUNDLE")],
        example: "appkinetics app show com.example.echo"
    ) { invocation in
        let app = try await invocation.app(invocation.arguments[0])
        var rows = [
            ["App:", app.registration.bundleID], ["Name:", app.registration.name ?? "-"], ["State:", app.state],
            ["Entitlement:", app.registration.entitlement.description],
            ["URL schemes:", app.registration.urlSchemes.cell], ["User:", app.user ?? "-"],
            ["Provides:", app.registration.services.cell], ["Subscribes:", app.topics.cell],
        ]
        switch app.registration.program {
        case .executable(let path):
            rows.append(["Executable:", path])
            if let arguments = app.registration.arguments {
                rows.append(["Arguments:", arguments.words.map(\.shellWord).joined(separator: " ")])
                rows.append(["Folder:", arguments.folder])
            }
        case .script(let handler, let folder):
            let label = app.registration.isWorker == true ? "Worker:" : "Handler:"
            rows += [[label, handler.map(\.shellWord).joined(separator: " ")], ["Folder:", folder]]
        case nil: break
        }
        rows += [
            ["Confined:", app.registration.isConfined ? "yes" : "no"], ["Permissions:", app.permissions.cell],
            ["Bypass screens:", app.registration.bypassScreens.cell], ["Processes:", app.pids.cell],
        ]
        return Output(json: app.json, text: Table.render(rows))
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

    var topics: [String] { registration.topics ?? [] }

    var permissions: [String] {
        registration.permissions.filter { !invalidPermissions.contains($0) }.map(\.kind.rawValue)
    }

    var json: Value {
        var handler = Value.null
        var folder = Value.optional(registration.arguments?.folder)
        if case .script(let words, let path) = registration.program {
            handler = .strings(words)
            folder = .string(path)
        }
        return [
            "bundleID": .string(registration.bundleID), "name": .optional(registration.name),
            "entitlementID": .string(registration.entitlement.id),
            "entitlementVersion": .string(registration.entitlement.version.description),
            "urlSchemes": .strings(registration.urlSchemes),
            "activated": .bool(user != nil), "user": .optional(user),
            "installed": .bool(isInstalled),
            "entitled": .bool(isEntitled), "locked": .bool(isLockedOut), "blocked": .bool(isBlocked),
            "services": .array(registration.services.map(\.json)), "topics": .strings(topics),
            "executable": .optional(registration.program?.executable),
            "arguments": .strings(registration.arguments?.words ?? []),
            "permissions": .strings(permissions), "bypassScreens": .strings(registration.bypassScreens),
            "handler": handler, "worker": .bool(registration.isWorker == true), "folder": folder,
            "confined": .bool(registration.isConfined),
            "pids": .array(pids.map { .integer(Int64($0)) }),
        ]
    }
}

extension ServiceKey {
    var json: Value { ["id": .string(id), "version": .string(version.description)] }
}

extension Value {
    static func optional(_ text: String?) -> Value { text.map(Value.string) ?? .null }
    static func strings(_ texts: [String]) -> Value { .array(texts.map(Value.string)) }
}
