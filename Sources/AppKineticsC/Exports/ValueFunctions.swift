// The C header gives these functions their names.
// swift-format-ignore-file: AlwaysUseLowerCamelCase

import AppKinetics
import CAppKinetics
import FoundationEssentials
import KineticsProtocol

// The functions of appkinetics.h for values. The compiler checks each against its declaration there.

@c @implementation
public func ak_value_new_bool(_ content: Bool) -> OpaquePointer? { ValueBox(.bool(content)).owned }

@c @implementation
public func ak_value_new_integer(_ content: Int64) -> OpaquePointer? { ValueBox(.integer(content)).owned }

@c @implementation
public func ak_value_new_double(_ content: Double) -> OpaquePointer? { ValueBox(.double(content)).owned }

@c @implementation
public func ak_value_new_string(_ text: UnsafePointer<CChar>?, _ length: Int) -> OpaquePointer? {
    do {
        return ValueBox(.string(try String(c: text, length: length, as: "A string"))).owned
    } catch {
        return ValueBox(fault: error).owned
    }
}

@c @implementation
public func ak_value_new_bytes(_ bytes: UnsafeRawPointer?, _ length: Int) -> OpaquePointer? {
    guard length != 0 else { return ValueBox(.bytes(Data())).owned }
    guard let bytes, length > 0 else {
        return ValueBox(
            fault: AppKineticsError(.invalidArgument, "ak_value_new_bytes was given NULL, or -1 as a length.")
        ).owned
    }
    return ValueBox(.bytes(Data(bytes: bytes, count: length))).owned
}

@c @implementation
public func ak_value_new_array() -> OpaquePointer? { ValueBox(.array([])).owned }

@c @implementation
public func ak_value_new_dictionary() -> OpaquePointer? { ValueBox(.dictionary([:])).owned }

@c @implementation
public func ak_value_parse(_ json: UnsafePointer<CChar>?, _ length: Int, _ error: UnsafeMutablePointer<OpaquePointer?>?)
    -> OpaquePointer?
{
    ErrorBox.catching(into: error) {
        ValueBox(try JSONReader.read(Array(UnsafeBufferPointer(c: json, length: length)), source: "The text")).owned
    }
}

@c @implementation
public func ak_value_copy(_ value: OpaquePointer?) -> OpaquePointer? { box(value)?.copy().owned }

@c @implementation
public func ak_value_append(_ array: OpaquePointer?, _ element: OpaquePointer?) {
    let element = ValueBox.given(element)
    box(array)?.append(element)
}

@c @implementation
public func ak_value_set(
    _ dictionary: OpaquePointer?, _ key: UnsafePointer<CChar>?, _ length: Int, _ entry: OpaquePointer?
) {
    let entry = ValueBox.given(entry)
    box(dictionary)?.set(entry, forKey: key, length: length)
}

@c @implementation
public func ak_value_free(_ value: OpaquePointer?) { _ = value.map(ValueBox.take) }

@c @implementation
public func ak_value_type(_ value: OpaquePointer?) -> Int32 {
    switch box(value)?.value ?? .null {
    case .null: Int32(AK_NULL)
    case .bool: Int32(AK_BOOL)
    case .integer: Int32(AK_INTEGER)
    case .double: Int32(AK_DOUBLE)
    case .string: Int32(AK_STRING)
    case .bytes: Int32(AK_BYTES)
    case .array: Int32(AK_ARRAY)
    case .dictionary: Int32(AK_DICTIONARY)
    }
}

@c @implementation
public func ak_value_bool(_ value: OpaquePointer?) -> Bool { box(value)?.value.bool ?? false }

@c @implementation
public func ak_value_integer(_ value: OpaquePointer?) -> Int64 { box(value)?.value.integer ?? 0 }

@c @implementation
public func ak_value_double(_ value: OpaquePointer?) -> Double { box(value)?.value.double ?? 0 }

@c @implementation
public func ak_value_string(_ value: OpaquePointer?) -> UnsafePointer<CChar>? { box(value)?.string }

@c @implementation
public func ak_value_bytes(_ value: OpaquePointer?) -> UnsafeRawPointer? { box(value)?.bytes }

@c @implementation
public func ak_value_size(_ value: OpaquePointer?) -> Int { box(value)?.size ?? 0 }

@c @implementation
public func ak_value_at(_ value: OpaquePointer?, _ index: Int) -> OpaquePointer? {
    box(value)?.child(at: index)?.borrowed
}

@c @implementation
public func ak_value_key_at(_ dictionary: OpaquePointer?, _ index: Int) -> OpaquePointer? {
    box(dictionary)?.key(at: index)?.borrowed
}

@c @implementation
public func ak_value_get(_ dictionary: OpaquePointer?, _ key: UnsafePointer<CChar>?) -> OpaquePointer? {
    guard let key = try? String(c: key, as: "The key") else { return nil }
    return box(dictionary)?.entry(for: key)?.borrowed
}

@c @implementation
public func ak_value_json(_ value: OpaquePointer?) -> UnsafePointer<CChar>? { box(value)?.json ?? nullJSON.start }

/// It never changes.
nonisolated(unsafe) private let nullJSON: CText = CText(Value.null.description)

private func box(_ pointer: OpaquePointer?) -> ValueBox? { pointer.map(ValueBox.at) }
