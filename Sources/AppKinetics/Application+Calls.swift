import KineticsChannel
import KineticsProtocol
import KineticsSystem

extension Application {
    /// How long a call waits unless told otherwise: 30 seconds.
    public static let defaultTimeout: Duration = Limits.call

    /// Sends a request and waits for its reply, launching the provider if need be.
    ///
    /// ```swift
    /// let reply = try await app.call(
    ///     "com.example.notes", service: "com.example.search", method: "find", params: ["text": "plan"])
    /// ```
    ///
    /// Cancelling the task cancels the provider's handler.
    ///
    /// - Parameters:
    ///   - address: The provider's bundle ID, or a URL scheme that it owns.
    ///   - service: The service's ID.
    ///   - version: Its version. Trailing zeros do not matter.
    ///   - method: The method's name.
    ///   - params: Up to 16 MiB.
    ///   - attachments: Up to 200 files of any size, from ``files`` or from another message.
    ///   - foreground: Which app should be in front.
    ///   - timeout: Nil for none. It stands still while a person is asked for the password.
    /// - Returns: The provider's reply.
    /// - Throws: The provider's ``ServiceError``, or an ``AppKineticsError`` that says whether the request was delivered.
    @discardableResult
    public func call(
        _ address: String, service: String, version: String = "1.0.0.0", method: String, params: Value = .null,
        attachments: [Attachment] = [], foreground: Foreground = .noPreference,
        timeout: Duration? = Application.defaultTimeout
    ) async throws -> Reply {
        try await call(
            address, service: service, version: version, method: method, params: params, attachments: attachments,
            foreground: foreground, timeout: timeout, needing: nil)
    }

    /// With a feature, it fails with `unsupportedVersion` and sends nothing unless the provider has offered that.
    @inline(__always) package func call(
        _ address: String, service: String, version: String = "1.0.0.0", method: String, params: Value = .null,
        attachments: [Attachment] = [], foreground: Foreground = .noPreference,
        timeout: Duration? = Application.defaultTimeout, needing feature: Feature?
    ) async throws -> Reply {
        let route = try session.calls.route(service: service, version: version, method: method)
        var body = MessageBody(params: params, attachments: attachments, foreground: foreground)
        var timeout = timeout
        if body.needsPreparing || route.isForeground {
            try await prepare(&body, on: route, for: address, within: &timeout)
        }
        return try await session.calls.call(
            Consumer.Target(purpose: route.purpose, address: address), route, body, timeout: timeout, needing: feature)
    }

    /// Like ``call(_:service:version:method:params:attachments:foreground:timeout:)``, with any `Encodable` parameters.
    @discardableResult
    public func call(
        _ address: String, service: String, version: String = "1.0.0.0", method: String,
        encoding params: some Encodable,
        attachments: [Attachment] = [], foreground: Foreground = .noPreference,
        timeout: Duration? = Application.defaultTimeout
    ) async throws -> Reply {
        try await call(
            address, service: service, version: version, method: method, params: Value(encoding: params),
            attachments: attachments, foreground: foreground, timeout: timeout)
    }

    /// Sends a request and returns once the provider has it. The timeout bounds only that wait.
    ///
    /// ```swift
    /// try await app.send(
    ///     "com.example.viewer", service: "com.good.gdservice.transfer-file", method: "transferFile",
    ///     attachments: [app.files.attachment(at: "plan.md")])
    /// ```
    @discardableResult
    public func send(
        _ address: String, service: String, version: String = "1.0.0.0", method: String, params: Value = .null,
        attachments: [Attachment] = [], foreground: Foreground = .noPreference,
        timeout: Duration? = Application.defaultTimeout
    ) async throws -> Receipt {
        try await send(
            address, service: service, version: version, method: method, params: params, attachments: attachments,
            foreground: foreground, timeout: timeout, sendersID: nil)
    }

    package func send(
        _ address: String, service: String, version: String, method: String, params: Value, attachments: [Attachment],
        foreground: Foreground, timeout: Duration?, sendersID: String?
    ) async throws -> Receipt {
        let route = try session.calls.route(service: service, version: version, method: method)
        var body = MessageBody(params: params, attachments: attachments, foreground: foreground, sendersID: sendersID)
        var timeout = timeout
        if body.needsPreparing || route.isForeground {
            try await prepare(&body, on: route, for: address, within: &timeout)
        }
        return try await session.calls.send(
            Consumer.Target(purpose: route.purpose, address: address), route, body, timeout: timeout)
    }

    /// Throws what `call` or `send` would throw without asking anybody.
    package func checkRequest(service: String, version: String, method: String, params: Value, attachments: Int) throws
    {
        try session.calls.route(service: service, version: version, method: method).method?.checkRequest(
            params: params, attachments: attachments)
        _ = try CBORWriter.encode(params)
    }

    /// Serves one version of a service until the app is closed. When this returns, other apps can call it.
    ///
    /// ```swift
    /// try await app.provide("com.example.greetings") { request in
    ///     Reply(params: "Hello, \(request.sender)")
    /// }
    /// ```
    ///
    /// Handlers start in the order in which each consumer sent its requests, and run concurrently.
    public func provide(_ service: String, version: String = "1.0.0.0", handler: @escaping RequestHandler) async throws
    {
        try await provide([ServiceKey(id: service, version: Version(version))], handler: handler)
    }

    package func provide(_ services: [ServiceKey], handler: @escaping RequestHandler) async throws {
        try await provide(services, with: Handler(run: handler))
    }

    func provide(_ services: [ServiceKey], with handler: Handler) async throws {
        try session.handlers.withLock { handlers in
            if let reason = session.broker.endReason { throw reason }
            for service in services { try handlers.add(handler, for: service) }
        }
        try await session.broker.announce { presence in
            presence.services = session.provider.value.isRetiring ? [] : session.handlers.value.services
        }
    }

    /// Lifts the idle lock for a request that wants the foreground. Then readies its attachments, and takes the time
    /// for that out of its timeout.
    func prepare(
        _ body: inout MessageBody, on route: KnownRoute, for address: String, within timeout: inout Duration?
    ) async throws {
        if ForegroundService.raisesReceiver(route.route.service.id), body.foreground != .receiver {
            body.foreground = .receiver
        }
        if body.foreground == .receiver, session.settings.mayPrompt, session.broker.appState?.isIdleLocked == true {
            try await unlock()
        }
        guard !body.attachments.isEmpty else { return }
        let start = Instant.now
        let expiry = AppKineticsError(
            .timedOut, "The attachments for \(address) were not ready in time. Allow more, or see: appkinetics status")
        body.attachments = try await session.loop.withTimeout(timeout, throwing: expiry) {
            [preparer = session.attachments, attachments = body.attachments] in
            try await preparer.prepare(attachments, for: address)
        }
        timeout = timeout.map { $0 - .milliseconds((Instant.now - start).nanoseconds / 1_000_000) }
    }
}
