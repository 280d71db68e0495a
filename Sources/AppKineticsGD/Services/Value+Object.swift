import AppKinetics
import KineticsProtocol

/// Where an object lies in the parameters. With a closure in its place, the optimizer would specialize the recursion
/// into tens of megabytes of code.
private indirect enum Place: CustomStringConvertible {
    case root
    case element(Int, of: Place)
    case entry(String, of: Place)

    var description: String {
        switch self {
        case .root: "params"
        case .element(let index, let parent): "\(parent)[\(index)]"
        case .entry(let key, let parent): "\(parent)[\(key.quoted)]"
        }
    }
}

extension Value {
    /// Throws `invalidParams`, naming the place, for anything that parameters cannot hold.
    init(object: Any?) throws { try self.init(object: object, at: .root, depth: 0) }

    private init(object: Any?, at place: Place, depth: Int) throws {
        func refusal(_ problem: String) -> AppKineticsError {
            AppKineticsError(.invalidParams, "\(place.description.printable) \(problem)")
        }
        guard depth <= Limits.parameterDepth else {
            throw AppKineticsError(
                .invalidParams, "The parameters are nested more than \(Limits.parameterDepth) levels deep.")
        }
        // A cast would bridge NSNumber(1) to true, so the switch is on the object's dynamic type.
        guard let object = Self.unwrapped(object), !(object is NSNull) else {
            self = .null
            return
        }
        switch type(of: object) {
        case is NSNumber.Type:
            guard let number = (object as? NSNumber).flatMap(Self.init(number:)) else {
                throw refusal("does not fit a signed 64-bit integer.")
            }
            self = number
        case is Bool.Type: self = .bool(object as? Bool == true)
        case is any BinaryInteger.Type:
            guard let integer = (object as? any BinaryInteger).flatMap({ Int64(exactly: $0) }) else {
                throw refusal("does not fit a signed 64-bit integer.")
            }
            self = .integer(integer)
        case is any BinaryFloatingPoint.Type:
            self = .double((object as? any BinaryFloatingPoint).map { Double($0) } ?? .nan)
        default:
            if let text = object as? String ?? (object as? Substring).map(String.init) {
                self = .string(text)
            } else if let data = object as? Data {
                self = .bytes(data)
            } else if let elements = object as? [Any?] {
                self = .array(
                    try elements.enumerated().map { index, element in
                        try Value(object: element, at: .element(index, of: place), depth: depth + 1)
                    })
            } else if let entries = object as? [AnyHashable: Any] {
                self = .dictionary(
                    try entries.reduce(into: [:]) { dictionary, entry in
                        guard let key = entry.key.base as? String else {
                            throw refusal("has a key of type \(type(of: entry.key.base)), but keys must be strings.")
                        }
                        dictionary[key] = try Value(
                            object: entry.value, at: .entry(key, of: place), depth: depth + 1)
                    })
            } else {
                throw refusal(
                    "is of type \(type(of: object)). Use a string, number, Boolean, NSNull, Data, array or dictionary.")
            }
        }
    }

    private init?(number: NSNumber) {
        switch Unicode.Scalar(UInt8(number.objCType.pointee)) {
        case _ where type(of: number) == type(of: NSNumber(value: true)): self = .bool(number.boolValue)
        case "f", "d": self = .double(number.doubleValue)
        case "Q" where number.uint64Value > Int64.max: return nil
        default: self = .integer(number.int64Value)
        }
    }

    /// Takes off any number of optionals, and `AnyHashable`.
    private static func unwrapped(_ object: Any?) -> Any? {
        guard let object else { return nil }
        if type(of: object) == AnyHashable.self { return unwrapped((object as? AnyHashable)?.base) }
        guard type(of: object) is any ExpressibleByNilLiteral.Type else { return object }
        let mirror = Mirror(reflecting: object)
        guard mirror.displayStyle == .optional else { return object }
        return unwrapped(mirror.children.first?.value)
    }

    /// Integers are `Int`, since on Linux an `Int64` would not cast to one.
    var asObject: Any {
        switch self {
        case .null: NSNull()
        case .bool(let value): value
        case .integer(let value): Int(value)
        case .double(let value): value
        case .string(let value): value
        case .bytes(let value): value
        case .array(let elements): elements.map(\.asObject)
        case .dictionary(let entries): entries.mapValues(\.asObject)
        }
    }
}
