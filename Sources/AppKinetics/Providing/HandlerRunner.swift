import KineticsCatalog
import KineticsChannel
import KineticsProtocol
import KineticsSystem

/// Decodes the requests of one channel, and runs the handler of each in a task.
final class HandlerRunner: RequestRunner {
    struct Parts {
        let handlers: HandlerTable
        let routes: RouteTable
        let events: EventBroadcaster
        let tasks: HandlerTasks
        let attachments: AttachmentPreparer
        let loop: EventLoop
    }

    private struct Destination {
        let route: KnownRoute
        /// Nil where the request must be held.
        let handler: Handler?
        let routesRevision: Int
    }

    private let sender: String
    private let purpose: ChannelPurpose
    private let parts: Parts
    /// Most requests go where the last one went.
    private var lastDestination: Destination?

    init(for channel: ChannelOpened, using parts: Parts) {
        sender = channel.peer.endpoint.bundleID
        purpose = channel.purpose
        self.parts = parts
    }

    func refusal(numbered code: Int, of route: Route) -> AppKineticsError {
        AccessRules.error(numbered: code, for: route, from: sender)
    }

    func start(_ message: IncomingMessage, leases: [DescriptorLease], deadline: Instant, on channel: ProviderChannel)
        throws -> Work?
    {
        let destination = try destination(of: message.route)
        let body = try MessageBody(message, leases: leases)
        let method = destination.route.method
        let wantsItems = message.kind == .stream
        try method?.checkRequest(params: body.params, attachments: body.attachments.count, isStream: wantsItems)
        if body.foreground.preference != nil, purpose == .service { parts.events.relay(body.foreground, from: sender) }
        let size = body.weight
        let outlet = Outlet(
            for: message, isStream: wantsItems && method?.streams != false, on: channel,
            attachments: parts.attachments, loop: parts.loop)
        let request = Request(
            sender: sender, route: destination.route, body: consume body, expectsReply: message.kind != .send,
            origin: Request.Origin(channel: channel.id, number: message.id, deadline: deadline), outlet: outlet)
        // The sender of a send waits only for the acknowledgement, so that goes out before the handler runs.
        // For a call the loop holds it back until the handler has begun, since a kill may come in between.
        if message.kind == .send {
            parts.loop.hurryFlush()
        } else {
            parts.loop.holdFlush()
        }
        guard let handler = destination.handler else {
            let held = HeldRequest(request, on: channel, runner: self)
            parts.handlers.hold(held)
            return Work(size: size, handler: held)
        }
        return Work(size: size, handler: run(handler, with: request, on: channel))
    }

    func run(_ handler: Handler, with request: Request, on channel: ProviderChannel) -> any Cancellable {
        switch handler {
        case .task(let handler):
            parts.tasks.start(
                HandlerTasks.Job(handler: handler, request: request, channel: LoopBound(channel, on: parts.loop)))
        case .direct(let provider, let taker): provider.start(request, on: channel, for: taker)
        }
    }

    private func destination(of bytes: [UInt8]) throws -> Destination {
        if let last = lastDestination, last.routesRevision == parts.routes.revision, last.route.route.bytes == bytes {
            return last
        }
        let route = try Route(bytes: bytes)
        let handler = try parts.handlers.handler(for: route.service, purpose: purpose)
        let destination = Destination(
            route: try KnownRoute(route, definitions: parts.routes.definitions), handler: handler,
            routesRevision: parts.routes.revision)
        lastDestination = handler == nil ? nil : destination
        return destination
    }
}
