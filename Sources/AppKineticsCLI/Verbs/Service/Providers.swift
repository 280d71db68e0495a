import KineticsModel
import KineticsProtocol

extension Verb {
    static let providers: Verb = Verb(
        name: "providers", summary: "List the apps and servers that provide a service.",
        operands: [Operand("SERVICE[@VERSION]")],
        details: "An app is listed if it is entitled, activated and still installed. The default comes first.",
        example: "appkinetics providers com.good.gdservice.edit-file"
    ) { invocation in
        let wanted = try ServiceRequirement(invocation.arguments[0])
        let found = try await invocation.ask(Discover(service: invocation.arguments[0]))
        func versions(_ services: [ProvidedService]) -> String {
            services.filter { $0.id == wanted.id }.map(\.version).cell
        }
        func json(_ provider: some Encodable, adding more: [String: Value]) throws -> Value {
            .dictionary(try Value(encoding: provider).dictionary?.merging(more) { $1 } ?? [:])
        }
        let rows =
            found.apps.map { [$0.address, $0.isDefault ? "app (default)" : "app", versions($0.services), $0.name] }
            + found.servers.map {
                [$0.servers.map { "\($0.server):\($0.port)" }.cell, "server", versions($0.services), $0.name]
            }
        return Output(
            json: .array(
                try found.apps.map { try json($0, adding: ["type": "application", "bundleID": .string($0.address)]) }
                    + found.servers.map { try json($0, adding: ["type": "server"]) }),
            text: Table.render(
                header: ["ADDRESS", "TYPE", "VERSIONS", "NAME"], rows,
                empty: "Nothing provides \(invocation.arguments[0]). See the apps with: appkinetics app list"))
    }
}
