/// The provider's side.
extension PythonFile {
    func writeProvider(_ flavour: Flavour, to out: inout CodeWriter) {
        let name = flavour.classPrefix + "Provider"
        out.wideGap()
        out.pythonClass("\(name)(Protocol)", Documentation("What an app implements to provide the service.")) { out in
            for (index, method) in names.methods.enumerated() {
                if index > 0 { out.gap() }
                writeRequirement(for: method, flavour, to: &out)
            }
        }
        out.wideGap()
        let parameters = ["app: \(flavour.package).App", "provider: \(name)"]
        out.pythonFunction("def provide\(flavour.functionSuffix)", parameters, returning: "None") { out in
            out.docstring(Documentation("Adds the service's handlers. Other apps can call them once the app serves."))
            for method in names.methods {
                let step = (method.model.items == nil ? "provide" : "provide_items") + flavour.functionSuffix
                out.list("_Methods.\(method.identifier).\(step)(", ["app", handler(for: method)], ")")
            }
        }
    }

    /// The parameters are positional, so that a provider can choose their names.
    private func writeRequirement(for method: PythonNames.Method, _ flavour: Flavour, to out: inout CodeWriter) {
        let model = method.model
        var parameters = ["self"]
        if let type = model.parameters { parameters.append("params: \(names.spelling(of: type))") }
        if let type = model.items {
            parameters.append("items: \(flavour.classPrefix)ItemWriter[\(names.spelling(of: type))]")
        }
        parameters += ["request: \(flavour.package).Request", "/"]
        let returned = model.result.map(names.spelling).map { "\($0) | Answer[\($0)]" } ?? "None"
        out.line("@abc.abstractmethod")
        out.pythonFunction("\(flavour.define) \(method.identifier)", parameters, returning: returned) { out in
            if model.documentation.lines.isEmpty {
                out.line("...")
            } else {
                out.docstring(model.documentation)
            }
        }
    }

    /// A `_Method` always passes parameters, also to a method that takes none.
    private func handler(for method: PythonNames.Method) -> String {
        let function = "provider.\(method.identifier)"
        guard method.model.parameters == nil else { return function }
        let rest = method.model.items == nil ? "request" : "items, request"
        return "lambda _, \(rest): \(function)(\(rest))"
    }
}
