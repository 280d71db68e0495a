import KineticsCatalog
import KineticsModel

/// What a definition means to a programmer, in no particular language. Every list has a fixed order.
struct Interface {
    struct Method {
        enum Style: Equatable {
            case call
            case send
            case stream(items: DataType)
        }

        let wireName: String
        let name: Name
        let documentation: Documentation
        let style: Style
        /// Nil where it takes none.
        let parameters: DataType?
        let takesAttachments: Bool
        let needsAttachments: Bool
        /// Nil where the provider has nothing to say when it succeeds.
        let result: DataType?
        let errors: [Failure]

        var items: DataType? { if case .stream(let items) = style { items } else { nil } }
    }

    struct Failure {
        let code: Int
        let name: Name
        let message: String
    }

    struct Topic {
        let wireName: String
        let name: Name
        let documentation: Documentation
        let parameters: DataType
    }

    let key: ServiceKey
    /// It tells services apart, but not their versions.
    let name: Name
    let documentation: Documentation
    let methods: [Method]
    let topics: [Topic]
    let declarations: [Declaration]

    /// The version's numbers without trailing zeros, so that equal versions have equal names.
    var versionNumbers: [Int] {
        var numbers = key.version.description.fields(separatedBy: ".").compactMap { Int($0) }
        while numbers.count > 1, numbers.last == 0 {
            numbers.removeLast()
        }
        return numbers
    }

    /// Whether a declaration is of a record that can be made without any field.
    func canBeEmpty(declarationAt index: Int) -> Bool {
        guard case .record(let fields, _) = declarations[index].shape else { return false }
        return !fields.contains(where: \.isRequired)
    }
}

indirect enum DataType: Equatable {
    case any, boolean, integer, number, string, bytes
    /// An object of which nothing more is known.
    case dictionary
    case array(DataType)
    case nullable(DataType)
    /// An index into the interface's declarations.
    case declared(Int)

    var holdsBytes: Bool {
        switch self {
        case .bytes: true
        case .array(let inner), .nullable(let inner): inner.holdsBytes
        default: false
        }
    }
}

/// A type that needs a name.
struct Declaration {
    enum Shape {
        case record(fields: [Field], allowsOtherFields: Bool)
        case choice([String])
    }

    struct Field {
        let wireName: String
        let documentation: Documentation
        let type: DataType
        let isRequired: Bool
    }

    let name: Name
    let documentation: Documentation
    let shape: Shape
}
