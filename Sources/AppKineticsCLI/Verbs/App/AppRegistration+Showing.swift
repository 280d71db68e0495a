import KineticsModel
import KineticsProtocol
import KineticsSystem

/// What `app show` and `app inspect` both say of an app.
extension AppRegistration {
    var rows: [[String]] {
        var rows = [
            ["App:", bundleID], ["Name:", name ?? "-"], ["Version:", version ?? "-"], ["Icon:", icon ?? "-"],
            ["Entitlement:", entitlement.description], ["URL schemes:", urlSchemes.cell], ["Provides:", services.cell],
            ["Subscribes:", (topics ?? []).cell], ["Uses:", (uses ?? []).cell], ["Defines:", definedKeys.cell],
        ]
        switch program {
        case .executable(let path):
            rows.append(["Executable:", path])
            if let arguments {
                rows.append(["Arguments:", arguments.words.map(\.shellWord).joined(separator: " ")])
                rows.append(["Folder:", arguments.folder])
            }
        case .script(let handler, let folder):
            rows.append([isWorker == true ? "Worker:" : "Handler:", handler.map(\.shellWord).joined(separator: " ")])
            rows.append(["Folder:", folder])
        case nil: break
        }
        let allowed = sandbox.map { $0.allowances.isEmpty ? "allows nothing" : "allows \($0.allowances.cell)" }
        return rows + [["Sandbox:", allowed ?? "none"], ["Confined:", isConfined ? "yes" : "no"]]
    }

    var fields: [String: Value] {
        var handler = Value.null
        var folder = Value.optional(arguments?.folder)
        if case .script(let words, let path) = program {
            handler = .strings(words)
            folder = .string(path)
        }
        return [
            "bundleID": .string(bundleID), "name": .optional(name), "version": .optional(version),
            "icon": .optional(icon),
            "entitlementID": .string(entitlement.id), "entitlementVersion": .string(entitlement.version.description),
            "urlSchemes": .strings(urlSchemes), "services": .array(services.map(\.json)),
            "topics": .strings(topics ?? []),
            "uses": .strings(uses ?? []), "definitions": .strings(definedKeys),
            "executable": .optional(program?.executable), "arguments": .strings(arguments?.words ?? []),
            "handler": handler, "worker": .bool(isWorker == true), "folder": folder,
            "idleExit": idleExitSeconds.map { .integer(Int64($0)) } ?? .null,
            "sandbox": sandbox.map { ["allow": .strings($0.allowances.map(\.description))] } ?? .null,
            "confined": .bool(isConfined),
        ]
    }

    private var definedKeys: [String] { definitions?.keys.sorted() ?? [] }
}
