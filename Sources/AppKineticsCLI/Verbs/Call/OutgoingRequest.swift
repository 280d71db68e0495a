import AppKinetics

/// A request that is ready to go, in any of the three ways that `call` can send one.
struct OutgoingRequest: Sendable {
    let address: String
    let service: String
    let version: String
    let method: String
    let params: Value
    let attachments: [Attachment]
    let foreground: Foreground
    let timeout: Duration?

    func send(from app: Application) async throws {
        try await app.send(
            address, service: service, version: version, method: method, params: params, attachments: attachments,
            foreground: foreground, timeout: timeout)
    }

    /// Without a bar, the provider is not asked for progress.
    func call(from app: Application, showing bar: ProgressBar?) async throws -> Reply {
        guard let bar else {
            return try await app.call(
                address, service: service, version: version, method: method, params: params, attachments: attachments,
                foreground: foreground, timeout: timeout)
        }
        return try await app.call(
            address, service: service, version: version, method: method, params: params, attachments: attachments,
            foreground: foreground, timeout: timeout, onProgress: Self.updater(of: bar))
    }

    func stream(from app: Application, showing bar: ProgressBar?) async throws -> ReplyStream {
        try await app.stream(
            address, service: service, version: version, method: method, params: params, attachments: attachments,
            foreground: foreground, timeout: timeout, onProgress: bar.map(Self.updater))
    }

    private static func updater(of bar: ProgressBar) -> @Sendable (CallProgress) -> Void {
        { bar.update(fraction: $0.fraction, message: $0.message) }
    }
}
