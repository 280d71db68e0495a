/// The classes of parameters, results and errors.
extension PythonFile {
    /// How a field says that it is left out.
    private enum Omission {
        case forbidden
        case byNone
        /// None is one of the field's values.
        case byAbsent

        init(_ field: Declaration.Field) {
            switch field.type {
            case _ where field.isRequired: self = .forbidden
            case .any, .nullable: self = .byAbsent
            default: self = .byNone
            }
        }

        var annotationSuffix: String {
            switch self {
            case .forbidden: ""
            case .byNone: " | None = None"
            case .byAbsent: " | Absent = ABSENT"
            }
        }

        /// It follows `take` and `put` in the names of a `_Coding`'s methods.
        var methodSuffix: String {
            switch self {
            case .forbidden: ""
            case .byNone: "_or_none"
            case .byAbsent: "_or_absent"
            }
        }
    }

    private typealias Members = [(field: Declaration.Field, identifier: String)]

    func writeDeclarations(to out: inout CodeWriter) {
        for (index, declaration) in interface.declarations.enumerated() {
            let name = names.declared[index]
            out.wideGap()
            switch declaration.shape {
            case .record(let fields, let isOpen):
                let members: Members = zip(fields, names.members[index]).map { ($0, $1) }
                out.line("@dataclasses.dataclass(kw_only=True, slots=True)")
                out.pythonClass(name, declaration.documentation) { out in
                    writeFields(members, isOpen: isOpen, to: &out)
                    writeDecoding(of: members, isOpen: isOpen, to: &out)
                    writeEncoding(of: members, isOpen: isOpen, to: &out)
                }
            case .choice(let choices):
                out.pythonClass("\(name)(_Choice)", declaration.documentation) { out in
                    for (choice, identifier) in zip(choices, names.members[index]) {
                        out.line("\(identifier) = \(PythonSpelling.literal(choice))")
                    }
                }
            }
        }
    }

    func writeErrors(to out: inout CodeWriter) {
        for (error, name) in names.errors {
            out.wideGap()
            out.pythonClass("\(name)(DeclaredError)", Documentation(error.message)) { out in
                out.line("code = \(error.code)")
                out.line("description = \(PythonSpelling.literal(error.message))")
            }
        }
    }

    private func writeFields(_ members: Members, isOpen: Bool, to out: inout CodeWriter) {
        for (field, identifier) in members {
            out.line("\(identifier): \(names.spelling(of: field.type))\(Omission(field).annotationSuffix)")
            out.docstring(field.documentation)
        }
        if isOpen {
            let fallback = "dataclasses.field(default_factory=\(names.builtin("dict")))"
            out.line("other_fields: \(names.spelling(of: .dictionary)) = \(fallback)")
            out.docstring(Documentation("The fields that the definition does not name."))
        }
        if isOpen || !members.isEmpty { out.line("") }
    }

    private func writeDecoding(of members: Members, isOpen: Bool, to out: inout CodeWriter) {
        let arguments = members.map { field, identifier in "\(identifier)=\(access("take", to: field)))" }
        out.line("@classmethod")
        out.pythonFunction("def from_wire", ["cls", "value: Value"], returning: "Self") { out in
            out.line("fields = dict(_DICT.decode(value))")
            if isOpen {
                out.list("return cls(", arguments + ["other_fields=fields"], ")")
            } else {
                out.list("record = cls(", arguments, ")")
                out.line("_check_none_is_left(fields)")
                out.line("return record")
            }
        }
    }

    private func writeEncoding(of members: Members, isOpen: Bool, to out: inout CodeWriter) {
        out.gap()
        out.pythonFunction("def to_wire", ["self"], returning: "Value") { out in
            out.line(isOpen ? "fields = dict(self.other_fields)" : "fields: dict[str, Value] = {}")
            for (field, identifier) in members {
                out.line("\(access("put", to: field)), self.\(identifier))")
            }
            out.line("return fields")
        }
    }

    /// A call of `take` or `put` for a field, without its closing parenthesis.
    private func access(_ verb: String, to field: Declaration.Field) -> String {
        let key = PythonSpelling.literal(field.wireName)
        return "\(names.coding(of: field.type)).\(verb)\(Omission(field).methodSuffix)(fields, \(key)"
    }
}
