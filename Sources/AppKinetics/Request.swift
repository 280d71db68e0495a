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

        init(sender: String, route: KnownRoute, body: consuming MessageBody, origin: Origin) {
            self.sender = sender
            self.route = route
            self.body = body
            self.origin = origin
        }
    }

    /// True for a call, and false for a send.
    public let expectsReply: Bool
    private let contents: Contents

    init(sender: String, route: KnownRoute, body: consuming MessageBody, expectsReply: Bool, origin: Origin) {
        contents = Contents(sender: sender, route: route, body: body, origin: origin)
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
