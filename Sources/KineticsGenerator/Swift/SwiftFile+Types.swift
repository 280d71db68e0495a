/// The structs and enums of parameters, results and errors.
extension SwiftFile {
    func writeDeclarations(to out: inout CodeWriter) {
        for (declaration, name) in zip(interface.declarations, names.declared) {
            out.gap()
            out.comment(declaration.documentation)
            switch declaration.shape {
            case .record(let fields, let allowsOtherFields):
                writeStruct(name, fields: fields, isOpen: allowsOtherFields, to: &out)
            case .choice(let choices):
                writeEnum(name, choices: choices, to: &out)
            }
        }
    }

    func writeErrors(to out: inout CodeWriter) {
        for method in names.methods {
            guard let name = method.errorType else { continue }
            out.gap()
            out.line("/// The errors of the method \(SwiftSpelling.literal(method.model.wireName)).")
            writeError(name, errors: method.model.errors, to: &out)
        }
    }

    private func writeStruct(_ name: String, fields: [Declaration.Field], isOpen: Bool, to out: inout CodeWriter) {
        let identifiers = SwiftSpelling.memberNames(
            fields.map { Name($0.wireName) }, for: fields.map(\.wireName),
            reserved: ["hashValue", "otherFields", "wireValue"])
        let members = Array(zip(fields, identifiers))
        out.braces("public struct \(name): Hashable, Sendable, WireConvertible") { out in
            var parameters: [String] = []
            for (field, identifier) in members {
                let typed = "\(identifier): \(names.spelling(of: field.type))\(field.isRequired ? "" : "?")"
                parameters.append(field.isRequired ? typed : typed + " = nil")
                out.comment(field.documentation)
                out.line("public var \(typed)")
            }
            if isOpen {
                parameters.append("otherFields: [String: Value] = [:]")
                out.line("/// The fields that the definition does not name.")
                out.line("public var otherFields: [String: Value]")
            }
            out.gap()
            out.function("public init", parameters) { out in
                for identifier in identifiers + (isOpen ? ["otherFields"] : []) {
                    out.line("self.\(identifier) = \(identifier)")
                }
            }
            writeConversions(of: members, isOpen: isOpen, to: &out)
        }
    }

    private func writeConversions(of members: [(Declaration.Field, String)], isOpen: Bool, to out: inout CodeWriter) {
        let binding = members.isEmpty ? "let" : "var"
        out.gap()
        out.braces("public init(wireValue: Value) throws") { out in
            out.line("\(binding) fields = try Fields(reading: wireValue)")
            for (field, identifier) in members {
                let arguments = "\(SwiftSpelling.literal(field.wireName)), \(names.coding(of: field.type))"
                out.line("self.\(identifier) = try fields.\(field.isRequired ? "take" : "takeIfPresent")(\(arguments))")
            }
            out.line(isOpen ? "self.otherFields = fields.entries" : "try fields.checkNoneIsLeft()")
        }
        out.gap()
        out.braces("public var wireValue: Value") { out in
            out.line("\(binding) fields = Fields(entries: \(isOpen ? "self.otherFields" : "[:]"))")
            for (field, identifier) in members {
                let arguments = "\(SwiftSpelling.literal(field.wireName)), \(names.coding(of: field.type))"
                out.line("fields.\(field.isRequired ? "put" : "putIfPresent")(\(arguments), self.\(identifier))")
            }
            out.line("return .dictionary(fields.entries)")
        }
    }

    private func writeEnum(_ name: String, choices: [String], to out: inout CodeWriter) {
        let identifiers = SwiftSpelling.memberNames(
            choices.map(Name.init), for: choices, reserved: ["allCases", "hashValue", "rawValue", "wireValue"])
        out.braces("public enum \(name): String, CaseIterable, Hashable, Sendable, WireConvertible") { out in
            for (choice, identifier) in zip(choices, identifiers) {
                out.line("case \(identifier) = \(SwiftSpelling.literal(choice))")
            }
            out.gap()
            out.line("public init(wireValue: Value) throws { self = try Wire.choice(wireValue) }")
            out.gap()
            out.line("public var wireValue: Value { .string(self.rawValue) }")
        }
    }

    private func writeError(_ name: String, errors: [Interface.Failure], to out: inout CodeWriter) {
        let identifiers = SwiftSpelling.memberNames(
            errors.map(\.name), for: errors.map(\.message),
            reserved: ["description", "hashValue", "localizedDescription", "serviceError"])
        let cases = Array(zip(errors, identifiers))
        out.braces("public enum \(name): DeclaredError, Hashable") { out in
            for (error, identifier) in cases {
                out.comment(Documentation(error.message))
                let message = "message: String = \(SwiftSpelling.literal(error.message))"
                out.list("case \(identifier)(", [message, "userInfo: [String: Value] = [:]"], ")")
            }
            out.gap()
            out.braces("public init?(_ error: AppKinetics.ServiceError)") { out in
                out.line("guard error.domain == \(names.namespace).serviceID else { return nil }")
                out.line("switch error.code {")
                for (error, identifier) in cases {
                    out.line("case \(error.code):")
                    out.indented { $0.line("self = .\(identifier)(message: error.message, userInfo: error.userInfo)") }
                }
                out.line("default:")
                out.indented { $0.line("return nil") }
                out.line("}")
            }
            out.gap()
            out.braces("public var serviceError: AppKinetics.ServiceError") { out in
                out.line("let domain = \(names.namespace).serviceID")
                out.line("switch self {")
                for (error, identifier) in cases {
                    let arguments = "code: \(error.code), message: message, userInfo: userInfo, domain: domain"
                    out.line("case .\(identifier)(let message, let userInfo):")
                    out.indented { $0.line("return AppKinetics.ServiceError(\(arguments))") }
                }
                out.line("}")
            }
            out.gap()
            out.line("public var description: String { self.serviceError.description }")
        }
    }
}
