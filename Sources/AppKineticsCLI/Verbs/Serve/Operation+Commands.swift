import AppKinetics
import KineticsBridge
import KineticsCatalog
import KineticsProtocol

extension Operation {
    /// What the verbs need from `serve` besides the worker protocol, to say all that they say without it.
    static func forCommands(of opened: OpenedApp) -> [Operation] {
        [
            Operation("command.entry", ["path"], use: .read) { input in
                let path = try input.fields.string("path") ?? ""
                return { try await opened.entry(at: path).map { try Value(encoding: $0) } ?? .null }
            },
            Operation("command.list", ["path"], use: .read) { input in
                let path = try input.fields.string("path") ?? ""
                return { try Value(encoding: await opened.list(path)) }
            },
            Operation("command.checkMayExport") { _ in doing { try opened.checkMayExport() } },
            Operation("command.choose", ["service", "to"]) { input in
                let wanted = try ServiceRequirement(input.fields.requiredString("service"))
                let address = try input.fields.string("to")
                return { try Value(encoding: await opened.chooseProvider(of: wanted, named: address)) }
            },
            Operation("command.discover", ["service"]) { input in
                let service = try input.fields.string("service")
                return { try Value(encoding: await opened.app.session.broker.request(Discover(service: service))) }
            },
        ]
    }
}
