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
        let route = try session.route(service: service, version: version, method: method)
        var (body, timeout) = (MessageBody(params: params, attachments: attachments, foreground: foreground), timeout)
        if body.needsPreparing || route.isForeground {
            try await session.prepare(&body, on: route, for: address, within: &timeout)
        }
        return try await session.call(
            Consumer.Target(purpose: route.purpose, address: address), route, body, timeout: timeout)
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
        let route = try session.route(service: service, version: version, method: method)
        var (body, timeout) = (MessageBody(params: params, attachments: attachments, foreground: foreground), timeout)
        if body.needsPreparing || route.isForeground {
            try await session.prepare(&body, on: route, for: address, within: &timeout)
        }
        body.sendersID = sendersID
        let call = try PendingCall(
            .send, body, to: Consumer.Target(purpose: route.purpose, address: address), route: route, timeout: timeout)
        _ = try await session.consumer.perform(call)
        return Receipt(call, session: session)
    }

    /// Throws what `call` or `send` would throw without asking anybody.
    package func checkRequest(service: String, version: String, method: String, params: Value, attachments: Int) throws
    {
        try session.route(service: service, version: version, method: method).method?.checkRequest(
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
        try session.loop.withLock {
            if let reason = session.endReason { throw reason }
            for service in services { try session.provider.add(handler, for: service) }
        }
        try await session.announce { $0.services = session.provider.isRetiring ? [] : session.provider.services }
    }
}

extension Session {
    func route(service: String, version: String, method: String) throws -> KnownRoute {
        try loop.withLock { try consumer.route(service: service, version: version, method: method) }
    }

    // Each async frame costs a look at the executor, under the task's lock.
    @inline(__always) func call(_ target: Consumer.Target, _ route: KnownRoute, _ body: MessageBody, timeout: Duration?)
        async throws
        -> Reply
    {
        let call = try PendingCall(.call, body, to: target, route: route, timeout: timeout)
        guard let answer = try await consumer.perform(call) else { return Reply() }
        return try Reply(answer, to: route, session: self)
    }

    func prepare(_ reply: inout Reply, for sender: String) async throws {
        reply.attachments = try await prepare(reply.attachments, for: sender)
    }

    /// Lifts the idle lock for a request that wants the foreground. Then readies its attachments, and takes the time
    /// for that out of its timeout.
    func prepare(_ body: inout MessageBody, on route: KnownRoute, for address: String, within timeout: inout Duration?)
        async throws
    {
        if ForegroundService.raisesReceiver(route.route.service.id), body.foreground != .receiver {
            body.foreground = .receiver
        }
        if body.foreground == .receiver, loop.withLock({ state?.isIdleLocked == true && mayPrompt }) {
            try await DelegateClient(session: self).unlock()
        }
        guard !body.attachments.isEmpty else { return }
        let (start, attachments) = (Instant.now, body.attachments)
        let expiry = AppKineticsError(
            .timedOut, "The attachments for \(address) were not ready in time. Allow more, or see: appkinetics status")
        body.attachments = try await loop.withTimeout(timeout, throwing: expiry) {
            try await self.prepare(attachments, for: address)
        }
        timeout = timeout.map { $0 - .milliseconds((Instant.now - start).nanoseconds / 1_000_000) }
    }

    /// The same user can reopen any descriptor for writing, so a confined app never gets that of a stored file.
    func prepare(_ attachments: [Attachment], for address: String) async throws -> [Attachment] {
        try Attachment.checkCount(attachments.count)
        guard try await request(Resolve(address: address)).isConfined, let store = loop.withLock({ store }) else {
            return attachments
        }
        return try await Workers.run { checkCancellation in
            try attachments.map {
                Attachment(
                    name: $0.name, folder: $0.folder,
                    file: try store.makeTemporaryCopy(of: $0.file, checkCancellation: checkCancellation))
            }
        }
    }
}

extension PendingCall {
    convenience init(
        _ kind: ChannelHeader.Kind, _ body: MessageBody, to target: Consumer.Target, route: KnownRoute,
        timeout: Duration?
    ) throws {
        try route.method?.checkRequest(params: body.params, attachments: body.attachments.count)
        self.init(try body.message(kind, route: route.route.bytes), to: target, route: route, timeout: timeout)
    }
}
