/// The Swift names of an interface's types and methods, which every part of the file must agree on.
struct SwiftNames {
    struct Method {
        let model: Interface.Method
        let identifier: String
        /// Nil where it declares no errors.
        let errorType: String?
    }

    /// What Swift forbids as the name of a nested type, and each type or module that the generated code names.
    private static let reservedTypes: Set<String> = [
        "Any", "AnyObject", "Protocol", "Self", "Type",
        "AppKinetics", "FoundationEssentials", "Swift",
        "Array", "AsyncIteratorProtocol", "AsyncMapSequence", "AsyncSequence", "Bool", "CaseIterable",
        "CustomStringConvertible", "Dictionary", "Double", "Error", "Hashable", "Int", "Int64", "Optional",
        "RawRepresentable", "Sendable", "Set", "String", "Void",
        "Application", "Attachment", "Data", "Request", "Value",
        "Call", "Client", "Coding", "DeclaredError", "Fields", "ItemStream", "ItemWriter", "Mismatch", "Provider",
        "Response", "Topic", "Topics", "Wire", "WireConvertible",
    ]

    /// Each pair of brackets around a type doubles the time that Swift 6.3 takes to parse it.
    private static let mostBrackets: Int = 4

    /// It ends in the version, and so hides nothing of Swift's or the library's.
    let namespace: String
    let methods: [Method]
    /// In the order of the interface's declarations.
    let declared: [String]

    init(_ interface: Interface) {
        let version = interface.versionNumbers.map(String.init).joined(separator: "_")
        namespace = "\(SwiftSpelling.typeName(interface.name))V\(version)"

        var types = NameScope(reserved: Self.reservedTypes.union([namespace]))
        let identifiers = SwiftSpelling.memberNames(
            interface.methods.map(\.name), for: interface.methods.map(\.wireName), reserved: ["address", "app"])
        methods = zip(interface.methods, identifiers).map { method, identifier in
            let wanted = SwiftSpelling.typeName(method.name.appending(Name("Error")))
            return Method(
                model: method, identifier: identifier, errorType: method.errors.isEmpty ? nil : types.claim(wanted))
        }
        declared = interface.declarations.map { types.claim(SwiftSpelling.typeName($0.name)) }
    }

    func spelling(of type: DataType, depth: Int = 0) -> String {
        switch type {
        case .any: "Value"
        case .boolean: "Bool"
        case .integer: "Int"
        case .number: "Double"
        case .string: "String"
        case .bytes: "Data"
        case .dictionary: "[String: Value]"
        case .array(let element) where depth < Self.mostBrackets: "[\(spelling(of: element, depth: depth + 1))]"
        case .array(let element): "Array<\(spelling(of: element, depth: depth + 1))>"
        case .nullable(let wrapped): spelling(of: wrapped, depth: depth) + "?"
        case .declared(let index): declared[index]
        }
    }

    /// An expression for the `Coding` that converts the type to and from a `Value`.
    func coding(of type: DataType) -> String {
        switch type {
        case .any: "Wire.value"
        case .boolean: "Wire.bool"
        case .integer: "Wire.int"
        case .number: "Wire.double"
        case .string: "Wire.string"
        case .bytes: "Wire.data"
        case .dictionary: "Wire.dictionary"
        case .array(let element): coding(of: element) + ".array"
        case .nullable(let wrapped): coding(of: wrapped) + ".nullable"
        case .declared(let index): "Wire.declared(\(declared[index]).self)"
        }
    }
}
