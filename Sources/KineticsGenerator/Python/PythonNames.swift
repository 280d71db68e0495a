/// The Python names of an interface's parts, which the whole module must agree on.
struct PythonNames {
    struct Method {
        let model: Interface.Method
        let identifier: String
        /// The classes of its errors.
        let errors: [String]
    }

    /// Methods that list the same code with the same description share one class.
    private struct ErrorIdentity: Hashable {
        let code: Int
        let message: String
    }

    /// Python's capitalized keywords, and each capitalized name that the generated code imports, defines or uses.
    private static let reservedClasses: Set<String> = [
        "False", "None", "True", "Any", "ValueError",
        "Awaitable", "Callable", "ClassVar", "Generator", "Generic", "Literal", "Mapping",
        "Protocol", "Self", "Sequence", "TypedDict", "TypeVar", "Unpack", "Value",
        "ABSENT", "Absent", "Answer", "AsyncClient", "AsyncItemStream", "AsyncItemWriter", "AsyncProvider",
        "AsyncStream", "Client", "DeclaredError", "ItemStream", "ItemWriter", "Mismatch", "Opening", "Options",
        "Provider", "Published", "Reply", "Stream", "Topic", "Topics",
    ]
    /// The built-in types that annotations name.
    private static let builtins: Set<String> = ["bool", "bytes", "dict", "float", "int", "list", "object", "str"]

    let module: String
    let methods: [Method]
    let errors: [(model: Interface.Failure, name: String)]
    /// In the order of the interface's topics.
    let topics: [String]
    /// In the order of the interface's declarations.
    let declared: [String]
    /// The fields or the choices of each declaration.
    let members: [[String]]
    /// A method may well be called `list`. It keeps that name, and the type is then spelled `builtins.list`.
    let hiddenBuiltins: Set<String>

    init(_ interface: Interface) {
        let version = interface.versionNumbers.map(String.init).joined(separator: "_")
        module = "\(PythonSpelling.snakeCase(interface.name))_v\(version)"

        var classes = NameScope(reserved: Self.reservedClasses)
        declared = interface.declarations.map { classes.claim(PythonSpelling.className($0.name)) }
        members = interface.declarations.map(Self.members)
        topics = PythonSpelling.memberNames(
            interface.topics.map(\.name), for: interface.topics.map(\.wireName), reserved: [])

        var errors: [(model: Interface.Failure, name: String)] = []
        var known: [ErrorIdentity: String] = [:]
        func className(of error: Interface.Failure) -> String {
            let identity = ErrorIdentity(code: error.code, message: error.message)
            if let name = known[identity] { return name }
            let stem = PythonSpelling.className(error.name)
            let name = classes.claim(stem.hasSuffix("Error") ? stem : stem + "Error")
            known[identity] = name
            errors.append((error, name))
            return name
        }
        let identifiers = PythonSpelling.memberNames(
            interface.methods.map(\.name), for: interface.methods.map(\.wireName), reserved: ["address", "app"])
        methods = zip(interface.methods, identifiers).map { method, identifier in
            Method(model: method, identifier: identifier, errors: method.errors.map(className))
        }
        self.errors = errors
        hiddenBuiltins = Self.builtins.intersection(identifiers + topics + members.joined())
    }

    func builtin(_ name: String) -> String { hiddenBuiltins.contains(name) ? "builtins." + name : name }

    func spelling(of type: DataType) -> String {
        switch type {
        case .any: "Value"
        case .boolean: builtin("bool")
        case .integer: builtin("int")
        case .number: builtin("float")
        case .string: builtin("str")
        case .bytes: builtin("bytes")
        case .dictionary: "\(builtin("dict"))[\(builtin("str")), Value]"
        case .array(let element): "\(builtin("list"))[\(spelling(of: element))]"
        case .nullable(let wrapped): spelling(of: wrapped) + " | None"
        case .declared(let index): declared[index]
        }
    }

    /// An expression for the `_Coding` that converts the type to and from a `Value`.
    func coding(of type: DataType) -> String {
        switch type {
        case .any: "_VALUE"
        case .boolean: "_BOOL"
        case .integer: "_INT"
        case .number: "_FLOAT"
        case .string: "_STR"
        case .bytes: "_BYTES"
        case .dictionary: "_DICT"
        case .array(let element): coding(of: element) + ".array()"
        case .nullable(let wrapped): coding(of: wrapped) + ".nullable()"
        case .declared(let index): "_declared(\(declared[index]))"
        }
    }

    private static func members(of declaration: Declaration) -> [String] {
        switch declaration.shape {
        case .record(let fields, _):
            PythonSpelling.memberNames(
                fields.map { Name($0.wireName) }, for: fields.map(\.wireName),
                reserved: ["from_wire", "other_fields", "to_wire"])
        case .choice(let choices):
            PythonSpelling.constantNames(for: choices)
        }
    }
}
