import AppKinetics
import KineticsCatalog

/// The operations by which a JSON-RPC client acts as a provider.
extension Operation {
    static func answering(_ requests: OpenRequests, provision: @escaping RPCSession.Provision) -> [Operation] {
        [
            Operation("provide", ["service", "version"]) { input in
                let service = try input.fields.service()
                return doing { [bridge = input.bridge] in
                    try await provision(service) { try await requests.handle($0, through: bridge) }
                }
            },
            Operation("yield", ["request", "params", "attachments"]) { input in
                let request = try requests.find(input.fields.requiredNumber("request"))
                let sent = request.yield(Result { try input.bridge.contents.content(of: input.fields) })
                return doing { try await sent.value }
            },
            Operation("progress", ["request", "fraction", "message"]) { input in
                let fields = input.fields
                guard let fraction = try fields.optional("fraction", "a number from 0 to 1", \.number) else {
                    throw fields.problem("fraction", "is missing.")
                }
                let number = try fields.requiredNumber("request")
                let message = try fields.string("message") ?? ""
                (try? requests.find(number))?.request?.reportProgress(fraction, message)
                return { .null }
            },
        ]
    }
}
