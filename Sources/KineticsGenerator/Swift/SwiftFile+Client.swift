/// The consumer's side.
extension SwiftFile {
    func writeClient(to out: inout CodeWriter) {
        out.gap()
        out.line("/// Calls one provider of the service.")
        out.braces("public struct Client: Sendable") { out in
            out.lines(
                """
                public let app: Application
                /// The provider's bundle ID, or a URL scheme that it owns.
                public let address: String

                public init(_ app: Application, to address: String) {
                    self.app = app
                    self.address = address
                }
                """)
            for method in names.methods {
                out.gap()
                writeCall(of: method, to: &out)
            }
        }
    }

    private func writeCall(of method: SwiftNames.Method, to out: inout CodeWriter) {
        let model = method.model
        let result = model.result ?? .any
        var (parameters, arguments) = inputs(of: model)
        let returned: String
        let step: String
        switch model.style {
        case .send:
            returned = "AppKinetics.Receipt"
            step = "call.send()"
        case .call:
            returned = "Response<\(names.spelling(of: result))>"
            step = "call.response(\(names.coding(of: result)), onProgress: onProgress)"
        case .stream(let items):
            returned = "ItemStream<\(names.spelling(of: items)), \(names.spelling(of: result))>"
            step = "ItemStream(call, \(names.coding(of: items)), \(names.coding(of: result)), onProgress: onProgress)"
        }
        if model.style != .send {
            parameters.append("onProgress: (@Sendable (AppKinetics.CallProgress) -> Void)? = nil")
        }
        if let errorType = method.errorType { arguments.append("errors: \(errorType).self") }

        out.comment(model.documentation)
        if model.items == nil { out.line("@discardableResult") }
        out.function("public func \(method.identifier)", parameters, " async throws -> \(returned)") { out in
            out.list("let call = Call(", arguments, ")")
            out.line("return try await \(step)")
        }
    }

    /// What the client's method takes, and how it passes that on to a `Call`.
    private func inputs(of method: Interface.Method) -> (parameters: [String], arguments: [String]) {
        var parameters: [String] = []
        var arguments = ["client: self", "method: \(SwiftSpelling.literal(method.wireName))"]
        if let type = method.parameters {
            let fallback = emptyValue(of: type).map { " = \($0)" } ?? ""
            parameters.append("_ params: \(names.spelling(of: type))\(fallback)")
            arguments.append("params: \(names.coding(of: type)).encode(params)")
        }
        if method.takesAttachments {
            parameters.append("attachments: [Attachment]\(method.needsAttachments ? "" : " = []")")
            arguments.append("attachments: attachments")
        }
        parameters.append("foreground: AppKinetics.Foreground = .noPreference")
        parameters.append("timeout: Swift.Duration? = \(method.items == nil ? "Application.defaultTimeout" : "nil")")
        arguments += ["foreground: foreground", "timeout: timeout"]
        return (parameters, arguments)
    }

    /// What stands for parameters that a caller may leave out.
    private func emptyValue(of type: DataType) -> String? {
        switch type {
        case .any: return ".null"
        case .nullable: return "nil"
        case .dictionary: return "[:]"
        case .declared(let index) where interface.canBeEmpty(declarationAt: index): return names.declared[index] + "()"
        default: return nil
        }
    }
}
