import AppKinetics

/// An error as JSON-RPC has it. The codes that JSON-RPC reserves say that the message itself was at fault.
package struct RPCError: Error, Hashable, Sendable {
    static let parseError: Int = -32700
    static let invalidRequest: Int = -32600
    static let methodNotFound: Int = -32601
    static let invalidParams: Int = -32602

    private static let serviceErrorName: Value = "serviceError"

    package let code: Int
    package let message: String
    package let data: Value

    /// With `code`, that stands in place of the error's own.
    package init(_ error: any Error, code: Int? = nil) {
        if let error = error as? ServiceError {
            self.code = error.code
            message = error.message
            data = [
                "name": Self.serviceErrorName, "domain": .string(error.domain), "delivered": "yes",
                "userInfo": .dictionary(error.userInfo),
            ]
        } else {
            let error = AppKineticsError(wrapping: error)
            self.code = code ?? error.code.rawValue
            message = error.message
            data = [
                "name": .string(error.code.name), "domain": .string(AppKineticsError.domain),
                "delivered": .string(error.delivered.rawValue),
            ]
        }
    }

    /// Whatever a client has put under "error" is a failure, however little it says.
    package init(reading value: Value) {
        code = value["code"]?.integer.map(Int.init) ?? 1
        message = value["message"]?.string ?? value.string ?? "The provider failed, and did not say why."
        data = value["data"] ?? .null
    }

    package var value: Value { ["code": .integer(Int64(code)), "message": .string(message), "data": data] }

    /// The error that an operation had failed with before it was written down.
    package var forClient: any Error {
        guard data["name"] != Self.serviceErrorName, let name = data["name"]?.string else { return forCaller }
        // JSON-RPC's own codes stand in place of these.
        let replaced: [AppKineticsError.Code] = [.invalidArgument, .methodNotFound, .limitExceeded]
        let original = replaced.first { $0.name == name } ?? AppKineticsError.Code(code, name)
        return AppKineticsError(original, message).delivered(data["delivered"]?.string.flatMap(Delivery.init) ?? .no)
    }

    /// What the caller of a request gets. An error that the client was given can be passed on as it is.
    package var forCaller: any Error {
        let domain = data["domain"]?.string
        if data["name"] == Self.serviceErrorName {
            return ServiceError(
                code: code, message: message, userInfo: data["userInfo"]?.dictionary ?? [:], domain: domain ?? "")
        }
        if code == Self.methodNotFound { return AppKineticsError(.methodNotFound, message) }
        if code == Self.invalidParams { return AppKineticsError(.invalidParams, message) }
        if domain == AppKineticsError.domain, let name = data["name"]?.string {
            return AppKineticsError(AppKineticsError.Code(code, name), message)
        }
        return ServiceError(
            code: code, message: message, userInfo: data == .null ? [:] : data.dictionary ?? ["data": data])
    }
}
