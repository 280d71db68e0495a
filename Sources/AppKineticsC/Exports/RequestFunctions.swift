// The C header gives these functions their names.
// swift-format-ignore-file: AlwaysUseLowerCamelCase

import AppKinetics
import CAppKinetics
import KineticsBridge

// The functions of appkinetics.h that take a request.

@c @implementation
public func ak_request_sender(_ request: OpaquePointer?) -> UnsafePointer<CChar>? {
    request.map(RequestBox.at)?.sender.start
}

@c @implementation
public func ak_request_service(_ request: OpaquePointer?) -> UnsafePointer<CChar>? {
    request.map(RequestBox.at)?.service.id.start
}

@c @implementation
public func ak_request_version(_ request: OpaquePointer?) -> UnsafePointer<CChar>? {
    request.map(RequestBox.at)?.service.version.start
}

@c @implementation
public func ak_request_method(_ request: OpaquePointer?) -> UnsafePointer<CChar>? {
    request.map(RequestBox.at)?.method.start
}

@c @implementation
public func ak_request_params(_ request: OpaquePointer?) -> OpaquePointer? {
    request.map(RequestBox.at)?.params.borrowed
}

@c @implementation
public func ak_request_details(_ request: OpaquePointer?) -> OpaquePointer? { try? box(request).details.borrowed }

@c @implementation
public func ak_request_is_cancelled(_ request: OpaquePointer?, _ timeout: Int32) -> Bool {
    (try? box(request).isCancelled(within: timeout)) ?? true
}

@c @implementation
public func ak_request_progress(_ request: OpaquePointer?, _ fraction: Double, _ message: UnsafePointer<CChar>?) {
    try? box(request).request.reportProgress(fraction, message.map { String(cString: $0) } ?? "")
}

@c @implementation
public func ak_request_yield(_ request: OpaquePointer?, _ params: OpaquePointer?, _ options: OpaquePointer?)
    -> OpaquePointer?
{
    let params = ValueBox.given(params)
    let options = ValueBox.given(options)
    return TaskBox.starting(for: { try box(request).app }, { _ in try box(request).yield(params, options: options) })
}

@c @implementation
public func ak_request_reply(_ request: OpaquePointer?, _ params: OpaquePointer?, _ options: OpaquePointer?) {
    let params = ValueBox.given(params)
    let options = ValueBox.given(options)
    try? box(request).reply(params, options: options)
}

@c @implementation
public func ak_request_fail(
    _ request: OpaquePointer?, _ code: Int64, _ message: UnsafePointer<CChar>?, _ data: OpaquePointer?
) {
    let data = ValueBox.given(data)
    let text = message.map { Value.string(String(cString: $0)) } ?? .null
    let outcome = Result<Content?, any Error> {
        throw RPCError(reading: ["code": .integer(code), "message": text, "data": try data.checked()]).forCaller
    }
    try? box(request).answer(with: outcome)
}

@c @implementation
public func ak_request_watch(_ request: OpaquePointer?, _ tag: UInt64) { try? box(request).watch(tag: tag) }

@c @implementation
public func ak_request_free(_ request: OpaquePointer?) {
    if !Fork.isChild { request.map(RequestBox.take)?.free() }
}

private func box(_ pointer: OpaquePointer?) throws -> RequestBox {
    try Fork.check()
    guard let pointer else { throw AppKineticsError(.invalidArgument, "The request is NULL.") }
    return RequestBox.at(pointer)
}
