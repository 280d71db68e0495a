/// The provider's side.
extension SwiftFile {
    func writeProvider(to out: inout CodeWriter) {
        out.gap()
        out.line("/// What an app implements to provide the service. Its methods must await, and never block.")
        out.braces("public protocol Provider: Sendable") { out in
            for method in names.methods {
                out.gap()
                writeRequirement(for: method, to: &out)
            }
        }
        out.gap()
        out.lines(SwiftSupport.provide)
        out.gap()
        let parameters = ["_ request: Request", "with provider: some Provider"]
        out.function("private static func answer", parameters, " async throws -> AppKinetics.Reply?") { out in
            out.line("switch request.method {")
            for method in names.methods {
                out.line("case \(SwiftSpelling.literal(method.model.wireName)):")
                out.indented { writeDispatch(to: method, to: &$0) }
            }
            out.line("default:")
            out.indented { $0.line("throw request.methodNotFound") }
            out.line("}")
        }
    }

    private func writeRequirement(for method: SwiftNames.Method, to out: inout CodeWriter) {
        var parameters: [String] = []
        if let type = method.model.parameters { parameters.append("_ params: \(names.spelling(of: type))") }
        if let type = method.model.items { parameters.append("items: ItemWriter<\(names.spelling(of: type))>") }
        parameters.append("request: Request")
        let returned = method.model.result.map { " -> Response<\(names.spelling(of: $0))>" } ?? ""
        out.comment(method.model.documentation)
        out.list("func \(method.identifier)(", parameters, ") async throws\(returned)")
    }

    private func writeDispatch(to method: SwiftNames.Method, to out: inout CodeWriter) {
        var arguments: [String] = []
        if let type = method.model.parameters {
            out.line("let params = try \(names.coding(of: type)).parameters(of: request)")
            arguments.append("params")
        }
        if let type = method.model.items {
            out.line("let items = ItemWriter(request: request, coding: \(names.coding(of: type)))")
            arguments.append("items: items")
        }
        arguments.append("request: request")
        let call = "try await provider.\(method.identifier)(\(arguments.joined(separator: ", ")))"
        if let type = method.model.result {
            out.line("let response = \(call)")
            out.line("return response.reply(\(names.coding(of: type)))")
        } else {
            out.line(call)
            out.line("return nil")
        }
    }
}
