/// Whether the provider got a request that ended in an error.
public enum Delivery: String, Codable, Sendable {
    /// No handler ran or will run, so sending again is safe.
    case no
    /// The provider took the request.
    case yes
    /// The request left this process, but the provider never confirmed it.
    case unknown
}

/// A failure of AppKinetics itself, as opposed to a provider's own ``ServiceError``.
///
/// ```swift
/// do {
///     try await app.call("com.example.notes", service: "com.example.notes", method: "sync")
/// } catch let error as AppKineticsError where error.code == .timedOut && error.delivered == .no {
///     // The provider never saw the request.
/// }
/// ```
public struct AppKineticsError: Error, Hashable, Sendable, CustomStringConvertible {
    /// The domain that these errors have in JSON output and in the GD interface.
    public static let domain: String = "GDServicesErrorDomain"

    /// The kind of failure.
    public let code: Code
    /// The cause and, where there is one, the fix. It holds no secret and no parameter's value.
    public let message: String
    /// Whether the provider got the request.
    public package(set) var delivered: Delivery
    /// The `errno` behind the failure, or zero.
    package var systemCode: Int32 = 0
    /// Set on a `notAllowed` that the person's consent would lift.
    package var needsConsent: Bool = false

    /// Makes an error for a handler to throw, such as ``Code/methodNotFound``.
    public init(_ code: Code, _ message: String) {
        self.code = code
        self.message = message
        self.delivered = .no
    }

    /// Converts any error to an `AppKineticsError`.
    package init(wrapping error: any Error) {
        switch error {
        case let error as AppKineticsError: self = error
        case is CancellationError: self.init(.cancelled, "The operation was cancelled.")
        default: self.init(.general, "\(error)")
        }
    }

    package func delivered(_ delivery: Delivery) -> AppKineticsError {
        var error = self
        error.delivered = delivery
        return error
    }

    public var description: String { message }
}

/// An error that a service defines. A handler throws it, and the caller catches it.
///
/// ```swift
/// throw ServiceError(code: 2, message: "Only Markdown files can be edited.")
/// ```
public struct ServiceError: Error, Hashable, Sendable, CustomStringConvertible {
    /// Whose error this is. A caller sees the service's ID unless the handler named another.
    public package(set) var domain: String
    /// The number that the service gives this error.
    public let code: Int
    /// A description for people.
    public let message: String
    /// Anything else that the caller should know.
    public let userInfo: [String: Value]

    /// Makes an error for a handler to throw. An empty domain stands for the service's ID.
    public init(code: Int, message: String, userInfo: [String: Value] = [:], domain: String = "") {
        self.domain = domain
        self.code = code
        self.message = message
        self.userInfo = userInfo
    }

    public var description: String { "\(message) (\(domain) error \(code))" }
}
