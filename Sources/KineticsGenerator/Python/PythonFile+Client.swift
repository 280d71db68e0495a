/// The consumer's side.
extension PythonFile {
    func writeClient(_ flavour: Flavour, to out: inout CodeWriter) {
        let summary = "Calls one provider of the service, by its bundle ID or a URL scheme that it owns."
        out.wideGap()
        out.pythonClass(flavour.classPrefix + "Client", Documentation(summary)) { out in
            let parameters = ["self", "app: \(flavour.package).App", "address: \(names.builtin("str"))"]
            out.pythonFunction("def __init__", parameters, returning: "None") { out in
                out.line("self.app = app")
                out.line("self.address = address")
            }
            for method in names.methods {
                out.gap()
                writeCall(of: method, flavour, to: &out)
            }
        }
    }

    private func writeCall(of method: PythonNames.Method, _ flavour: Flavour, to out: inout CodeWriter) {
        let model = method.model
        let (parameters, arguments) = inputs(of: model)
        let result = names.spelling(of: model.result ?? .any)
        let target = "_Methods.\(method.identifier)"
        var define = flavour.define
        let returned: String
        let step: String
        switch model.style {
        case .send:
            returned = "None"
            step = "\(flavour.wait)\(target).send"
        case .call:
            returned = "Reply[\(result)]"
            step = "return \(flavour.wait)\(target).call"
        case .stream(let items):
            let stream = "ItemStream[\(names.spelling(of: items)), \(result)]"
            // An `Opening` is no coroutine, so that `async with` can take it.
            define = "def"
            returned = flavour == .blocking ? stream : "Opening[Async\(stream)]"
            step = "return \(target).stream"
        }

        var documentation = model.documentation
        documentation.add(method.errors.joined(separator: ", "), label: "Raises: ")
        out.pythonFunction("\(define) \(method.identifier)", parameters, returning: returned) { out in
            out.docstring(documentation)
            out.list("\(step)\(flavour.functionSuffix)(", arguments, ")")
        }
    }

    /// What the client's method takes, and how it passes that on to a `_Method`.
    private func inputs(of method: Interface.Method) -> (parameters: [String], arguments: [String]) {
        var parameters = ["self"]
        var arguments = ["self.app", "self.address", method.parameters == nil ? "None" : "params"]
        if let type = method.parameters {
            let fallback = emptyValue(of: type).map { " = \($0)" } ?? ""
            parameters.append("params: \(names.spelling(of: type))\(fallback)")
        }
        if method.takesAttachments || method.style != .send { parameters.append("*") }
        if method.takesAttachments {
            parameters.append("attachments: Sequence[appkinetics.Attachable]\(method.needsAttachments ? "" : " = ()")")
        }
        arguments.append(method.takesAttachments ? "attachments" : "()")
        if method.style != .send {
            parameters.append("on_progress: _OnProgress | None = None")
            arguments.append("on_progress")
        }
        return (parameters + ["**options: Unpack[Options]"], arguments + ["options"])
    }

    /// What stands for parameters that a caller may leave out. Calls can share it, since none changes it.
    private func emptyValue(of type: DataType) -> String? {
        switch type {
        case .any, .nullable: "None"
        case .dictionary: "{}"
        case .declared(let index) where interface.canBeEmpty(declarationAt: index): names.declared[index] + "()"
        default: nil
        }
    }
}
