// The C header gives these functions their names.
// swift-format-ignore-file: AlwaysUseLowerCamelCase

import AppKinetics
import CAppKinetics

// The functions of appkinetics.h that take an app.

@c @implementation
public func ak_authorize(_ bundleID: UnsafePointer<CChar>?, _ error: UnsafeMutablePointer<OpaquePointer?>?)
    -> OpaquePointer?
{
    ErrorBox.catching(into: error) {
        let app = try AppBox()
        try app.checkMayBlock()
        let named = try bundleID.map { Value.string(try String(c: $0, as: "The bundle ID")) }
        _ = try app.start("authorize", arguments: ["bundleID": named ?? .null]).takeResult()
        return app.owned
    }
}

@c @implementation
public func ak_app_new(_ error: UnsafeMutablePointer<OpaquePointer?>?) -> OpaquePointer? {
    ErrorBox.catching(into: error) { try AppBox().owned }
}

@c @implementation
public func ak_app_free(_ app: OpaquePointer?) {
    if !Fork.isChild { app.map(AppBox.take)?.free() }
}

@c @implementation
public func ak_call(
    _ app: OpaquePointer?, _ to: UnsafePointer<CChar>?, _ service: UnsafePointer<CChar>?,
    _ version: UnsafePointer<CChar>?, _ method: UnsafePointer<CChar>?, _ params: OpaquePointer?,
    _ options: OpaquePointer?, _ error: UnsafeMutablePointer<OpaquePointer?>?
) -> OpaquePointer? {
    let order = CallOrder(
        to: to, service: service, version: version, method: method, params: .given(params), options: .given(options))
    return ErrorBox.catching(into: error) {
        let app = try box(app)
        try app.checkMayBlock()
        return try order.start(as: app, willWait: true).takeResult().owned
    }
}

@c @implementation
public func ak_run(
    _ app: OpaquePointer?, _ operation: UnsafePointer<CChar>?, _ arguments: OpaquePointer?,
    _ error: UnsafeMutablePointer<OpaquePointer?>?
) -> OpaquePointer? {
    let arguments = ValueBox.given(arguments)
    return ErrorBox.catching(into: error) {
        let app = try box(app)
        try app.checkMayBlock()
        return try start(operation, with: arguments, as: app).takeResult().owned
    }
}

@c @implementation
public func ak_start_call(
    _ app: OpaquePointer?, _ to: UnsafePointer<CChar>?, _ service: UnsafePointer<CChar>?,
    _ version: UnsafePointer<CChar>?, _ method: UnsafePointer<CChar>?, _ params: OpaquePointer?,
    _ options: OpaquePointer?, _ flags: UInt32
) -> OpaquePointer? {
    let order = CallOrder(
        to: to, service: service, version: version, method: method, params: .given(params), options: .given(options))
    return TaskBox.starting(
        for: { try box(app) }, { try order.start(as: $0, willWait: flags & UInt32(AK_WILL_WAIT) != 0) })
}

@c @implementation
public func ak_start(_ app: OpaquePointer?, _ operation: UnsafePointer<CChar>?, _ arguments: OpaquePointer?)
    -> OpaquePointer?
{
    let arguments = ValueBox.given(arguments)
    return TaskBox.starting(for: { try box(app) }, { try start(operation, with: arguments, as: $0) })
}

@c @implementation
public func ak_provide(
    _ app: OpaquePointer?, _ service: UnsafePointer<CChar>?, _ version: UnsafePointer<CChar>?, _ handler: ak_handler?,
    _ context: UnsafeMutableRawPointer?, _ error: UnsafeMutablePointer<OpaquePointer?>?
) -> Bool {
    // The program has handed the context over for use on the library's thread.
    nonisolated(unsafe) let context = context
    let callback: AppBox.Callback? = handler.map { handler in { @Sendable in handler($0.owned, context) } }
    let result: ValueBox? = ErrorBox.catching(into: error) {
        let app = try box(app)
        try app.checkMayBlock()
        let key = try ServiceKey(id: String(c: service, as: "The service"), version: Version(text(ofVersion: version)))
        return try app.startProviding(key, to: callback).takeResult()
    }
    return result != nil
}

@c @implementation
public func ak_next_request(_ app: OpaquePointer?, _ timeout: Int32, _ error: UnsafeMutablePointer<OpaquePointer?>?)
    -> OpaquePointer?
{
    ErrorBox.catching(into: error) {
        try box(app).nextRequest(milliseconds: timeout)?.owned
    }
}

@c @implementation
public func ak_descriptor(_ app: OpaquePointer?, _ error: UnsafeMutablePointer<OpaquePointer?>?) -> Int32 {
    ErrorBox.catching(into: error) { try box(app).inbox.descriptor() } ?? -1
}

@c @implementation
public func ak_next_change(_ app: OpaquePointer?) -> UInt64 { (try? box(app))?.inbox.nextChange() ?? 0 }

/// The arguments of a call, as C gave them.
private struct CallOrder {
    let to: UnsafePointer<CChar>?
    let service: UnsafePointer<CChar>?
    let version: UnsafePointer<CChar>?
    let method: UnsafePointer<CChar>?
    let params: ValueBox
    let options: ValueBox

    func start(as app: AppBox, willWait: Bool) throws -> TaskBox {
        try app.startCall(
            to: String(c: to, as: "The address"), service: String(c: service, as: "The service"),
            version: text(ofVersion: version),
            method: String(c: method, as: "The method"), params: params.checked(), options: options.checked(),
            willWait: willWait)
    }
}

private func start(_ operation: UnsafePointer<CChar>?, with arguments: ValueBox, as app: AppBox) throws -> TaskBox {
    try app.start(String(c: operation, as: "The operation"), arguments: arguments.checked())
}

private func text(ofVersion version: UnsafePointer<CChar>?) throws -> String {
    version == nil ? Version.initial.description : try String(c: version, as: "The version")
}

private func box(_ pointer: OpaquePointer?) throws -> AppBox {
    try Fork.check()
    guard let pointer else { throw AppKineticsError(.invalidArgument, "The app is NULL.") }
    return AppBox.at(pointer)
}
