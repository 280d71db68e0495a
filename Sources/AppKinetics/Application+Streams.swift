import KineticsChannel
import KineticsProtocol
import KineticsSystem

extension Application {
    /// Asks for a stream of items, launching the provider if need be. It returns once the provider has the request.
    ///
    /// ```swift
    /// for try await line in try await app.stream("com.example.logs", service: "com.example.log", method: "follow") {
    ///     print(line.params)
    /// }
    /// ```
    ///
    /// The parameters are those of a call, except that there is no deadline unless `timeout` sets one for the whole
    /// stream. A provider or broker of release 0.1.0 gives `unsupportedVersion`.
    public func stream(
        _ address: String, service: String, version: String = "1.0.0.0", method: String, params: Value = .null,
        attachments: [Attachment] = [], foreground: Foreground = .noPreference, timeout: Duration? = nil,
        onProgress: (@Sendable (CallProgress) -> Void)? = nil
    ) async throws -> ReplyStream {
        try session.broker.require(.streams)
        let route = try session.calls.route(service: service, version: version, method: method)
        var body = MessageBody(params: params, attachments: attachments, foreground: foreground)
        var timeout = timeout
        try await prepare(&body, on: route, for: address, within: &timeout)
        return try await session.calls.stream(
            Consumer.Target(purpose: route.purpose, address: address), route, body, timeout: timeout,
            progress: onProgress.map(ProgressRelay.init))
    }

    /// A call that follows the provider's progress.
    ///
    /// ```swift
    /// try await app.call("com.example.converter", service: "com.example.convert", method: "toPDF", timeout: nil) {
    ///     print("\(Int($0.fraction * 100))% \($0.message)")
    /// }
    /// ```
    ///
    /// `onProgress` may miss notes, but not the last, and is not called after this has returned. Progress does not
    /// extend the deadline.
    @discardableResult
    public func call(
        _ address: String, service: String, version: String = "1.0.0.0", method: String, params: Value = .null,
        attachments: [Attachment] = [], foreground: Foreground = .noPreference,
        timeout: Duration? = Application.defaultTimeout, onProgress: @escaping @Sendable (CallProgress) -> Void
    ) async throws -> Reply {
        let route = try session.calls.route(service: service, version: version, method: method)
        var body = MessageBody(params: params, attachments: attachments, foreground: foreground)
        var timeout = timeout
        try await prepare(&body, on: route, for: address, within: &timeout)
        // A broker of version 1 would hang up on a provider that sent progress.
        let progress = session.broker.features?.contains(.streams) == true ? ProgressRelay(to: onProgress) : nil
        let target = Consumer.Target(purpose: route.purpose, address: address)
        do {
            let reply = try await session.calls.call(target, route, body, timeout: timeout, progress: progress)
            await progress?.finish()
            return reply
        } catch {
            await progress?.finish()
            throw error
        }
    }
}
