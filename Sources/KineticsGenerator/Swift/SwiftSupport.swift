/// The code that is the same for every definition. Each namespace has its own copy of the parts that it needs, so that
/// generated code depends on nothing but the library's public interface.
///
/// A type that is named here must also be among `SwiftNames.reservedTypes`.
enum SwiftSupport {
    static let aliases: String = """
        // These keep a module's own types of the same names from being taken for the library's.
        public typealias Application = AppKinetics.Application
        public typealias Attachment = AppKinetics.Attachment
        public typealias Request = AppKinetics.Request
        public typealias Value = AppKinetics.Value
        """

    static let provide: String = """
        /// Serves the service until the app is closed. When this returns, other apps can call it.
        public static func provide(_ provider: some Provider, on app: Application) async throws {
            try await app.provide(serviceID, version: serviceVersion) { request in
                do {
                    return try await answer(request, with: provider)
                } catch let error as any DeclaredError {
                    throw error.serviceError
                }
            }
        }
        """

    static let response: String = """
        /// A provider's answer.
        public struct Response<Content: Sendable>: Sendable {
            /// Nil for a null reply, which a provider may give to any call.
            public var resultIfAny: Content?
            public var attachments: [Attachment]
            public var foreground: AppKinetics.Foreground

            /// The result. It throws a `Mismatch` for a null reply, unless its type can hold null.
            public var result: Content {
                get throws {
                    guard let result = resultIfAny else { throw Mismatch(problem: "is missing from the reply") }
                    return result
                }
            }

            public init(
                _ result: Content? = nil,
                attachments: [Attachment] = [],
                foreground: AppKinetics.Foreground = .noPreference
            ) {
                self.resultIfAny = result
                self.attachments = attachments
                self.foreground = foreground
            }

            fileprivate init(reading reply: AppKinetics.Reply, _ coding: Coding<Content>) throws {
                self.init(attachments: reply.attachments, foreground: reply.foreground)
                do {
                    resultIfAny = .some(try coding.decode(reply.params))
                } catch {
                    guard reply.params == .null else { throw error }
                }
            }

            fileprivate func reply(_ coding: Coding<Content>) -> AppKinetics.Reply {
                let params = resultIfAny.map(coding.encode) ?? .null
                return AppKinetics.Reply(params: params, attachments: attachments, foreground: foreground)
            }
        }

        /// An error that the definition lists for a method.
        public protocol DeclaredError: Swift.Error, CustomStringConvertible {
            /// Nil for an error of another service, or with a code that the method does not list.
            init?(_ error: AppKinetics.ServiceError)
            /// The error as it travels, with its code, message and user info.
            var serviceError: AppKinetics.ServiceError { get }
        }
        """

    static let call: String = """
        fileprivate struct Call: Sendable {
            let client: Client
            let method: String
            var params: Value = .null
            var attachments: [Attachment] = []
            let foreground: AppKinetics.Foreground
            let timeout: Swift.Duration?
            var errors: (any DeclaredError.Type)? = nil

            func send() async throws -> AppKinetics.Receipt {
                try await client.app.send(
                    client.address, service: serviceID, version: serviceVersion, method: method, params: params,
                    attachments: attachments, foreground: foreground, timeout: timeout)
            }

            func response<Content>(
                _ coding: Coding<Content>, onProgress: (@Sendable (AppKinetics.CallProgress) -> Void)?
            ) async throws -> Response<Content> {
                do {
                    return try await Response(reading: reply(onProgress: onProgress), coding)
                } catch let error as AppKinetics.ServiceError {
                    throw errors?.init(error) ?? error
                }
            }

            private func reply(
                onProgress: (@Sendable (AppKinetics.CallProgress) -> Void)?
            ) async throws -> AppKinetics.Reply {
                guard let onProgress else {
                    return try await client.app.call(
                        client.address, service: serviceID, version: serviceVersion, method: method, params: params,
                        attachments: attachments, foreground: foreground, timeout: timeout)
                }
                return try await client.app.call(
                    client.address, service: serviceID, version: serviceVersion, method: method, params: params,
                    attachments: attachments, foreground: foreground, timeout: timeout, onProgress: onProgress)
            }
        }
        """
}
