import KineticsCatalog
import KineticsProtocol
import KineticsSystem

/// Answers one request. Return a reply, or throw a ``ServiceError``.
///
/// Nil is a null reply to a call, and no reply to a send. The task is cancelled when the caller gives up.
/// Handlers run on the library's thread, so they must await and never block.
public typealias RequestHandler = @Sendable (Request) async throws -> Reply?

/// What another app has asked of this one.
public struct Request: Sendable {
    struct Origin {
        let channel: ChannelID
        let number: UInt64
        let deadline: Instant

        var id: String { "\(channel.bytes.hex)-\(number)" }
    }

    /// Behind one reference, since a request is copied several times on the way to its handler.
    private final class Contents: Sendable {
        let sender: String
        let route: KnownRoute
        let body: MessageBody
        let origin: Origin
        let outlet: Outlet?

        init(sender: String, route: KnownRoute, body: consuming MessageBody, origin: Origin, outlet: Outlet?) {
            self.sender = sender
            self.route = route
            self.body = body
            self.origin = origin
            self.outlet = outlet
        }
    }

    /// True for a call or a stream, and false for a send.
    public let expectsReply: Bool
    private let contents: Contents

    init(
        sender: String, route: KnownRoute, body: consuming MessageBody, expectsReply: Bool, origin: Origin,
        outlet: Outlet? = nil
    ) {
        contents = Contents(sender: sender, route: route, body: body, origin: origin, outlet: outlet)
        self.expectsReply = expectsReply
    }

    var origin: Origin { contents.origin }
    /// The bundle ID of the calling app, as the broker and the channel's handshake have proved it.
    public var sender: String { contents.sender }
    /// The parameters. Use ``Value/decode(_:)`` for a `Decodable` type.
    public var params: Value { contents.body.params }
    /// The files that came with the request, ready to read. Drop them when done: a process holds only so many.
    public var attachments: [Attachment] { contents.body.attachments }
    /// Which app the sender wants in front.
    public var foreground: Foreground { contents.body.foreground }
    package var sendersID: String? { contents.body.sendersID }
    var route: KnownRoute { contents.route }
    /// The service's ID.
    public var service: String { route.route.service.id }
    /// The service's version, as the sender spelled it.
    public var version: String { route.route.service.version.description }
    /// The method's name.
    public var method: String { route.route.method }
    /// Unique among all requests.
    public var id: String { origin.id }
    /// How long the caller will still wait, or nil where it has set no deadline.
    public var timeRemaining: Duration? { origin.deadline == .never ? nil : max(.zero, origin.deadline - .now) }

    /// False where the method's definition says that success is silent.
    package var isAlwaysAnswered: Bool { route.method?.replying ?? .always == .always }

    /// The error to throw for a method that the handler does not have.
    public var methodNotFound: AppKineticsError {
        AppKineticsError(.methodNotFound, "\(service) has no method \(method.quoted).")
    }

    /// Whether the handler may ``yield(_:attachments:)``: the caller has asked for a stream, and the method's
    /// definition, if there is one, describes items.
    public var isStream: Bool { contents.outlet?.isStream == true }

    /// Sends the next item of a stream. It waits while the reader is behind.
    ///
    /// ```swift
    /// for try await line in lines { try await request.yield(.string(line)) }
    /// ```
    ///
    /// It throws once the caller has gone, for a request that is no stream, and for an item that is past the limits or
    /// does not fit the definition. Let the error end the handler, and the caller gets it after the earlier items.
    public func yield(_ params: Value, attachments: [Attachment] = []) async throws {
        try route.method?.checkItem(params: params)
        guard let outlet = contents.outlet, outlet.isStream else {
            throw ServiceDefinition.onlyStreams("\(method) of \(service)")
        }
        if attachments.isEmpty {
            try await outlet.yield(params)
        } else {
            try await outlet.yield(params, with: attachments, to: sender)
        }
    }

    /// Tells the caller how far the work has got, from 0 to 1. It never waits, and may be called from any thread.
    ///
    /// Only the latest note counts, and the message is cut to 256 bytes. A caller that has not asked is sent nothing.
    public func reportProgress(_ fraction: Double, _ message: String = "") {
        contents.outlet?.report(CallProgress(fraction: fraction, message: message))
    }
}

/// A provider's answer.
public struct Reply: Sendable {
    /// The parameters. Use ``Value/decode(_:)`` for a `Decodable` type.
    ///
    /// Long `Data` is sent from where it lies, after the handler has returned. So one that was made with `bytesNoCopy`
    /// must own its memory.
    public var params: Value
    /// The files that go with it.
    public var attachments: [Attachment]
    /// Which app the provider wants in front.
    public var foreground: Foreground

    /// Makes a reply from a value.
    public init(params: Value = .null, attachments: [Attachment] = [], foreground: Foreground = .noPreference) {
        self.params = params
        self.attachments = attachments
        self.foreground = foreground
    }

    /// Makes a reply from any `Encodable` type.
    public init(encoding params: some Encodable, attachments: [Attachment] = [], foreground: Foreground = .noPreference)
        throws
    {
        self.init(params: try Value(encoding: params), attachments: attachments, foreground: foreground)
    }
}
