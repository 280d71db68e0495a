// The C header gives these functions their names.
// swift-format-ignore-file: AlwaysUseLowerCamelCase

import AppKinetics
import CAppKinetics

// The functions of appkinetics.h for errors.

@c @implementation
public func ak_error_name(_ error: OpaquePointer?) -> UnsafePointer<CChar>? {
    box(error)?.data.entry(for: "name")?.string
}

@c @implementation
public func ak_error_code(_ error: OpaquePointer?) -> Int64 { Int64(box(error)?.code ?? 0) }

@c @implementation
public func ak_error_message(_ error: OpaquePointer?) -> UnsafePointer<CChar>? { box(error)?.message.start }

@c @implementation
public func ak_error_delivered(_ error: OpaquePointer?) -> Int32 {
    switch box(error)?.data.value["delivered"]?.string.flatMap(Delivery.init) {
    case .no: Int32(AK_DELIVERED_NO)
    case .yes: Int32(AK_DELIVERED_YES)
    case .unknown, nil: Int32(AK_DELIVERED_UNKNOWN)
    }
}

@c @implementation
public func ak_error_data(_ error: OpaquePointer?) -> OpaquePointer? { box(error)?.data.borrowed }

@c @implementation
public func ak_error_free(_ error: OpaquePointer?) { _ = error.map(ErrorBox.take) }

private func box(_ pointer: OpaquePointer?) -> ErrorBox? { pointer.map(ErrorBox.at) }
