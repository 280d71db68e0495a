import KineticsCatalog
import KineticsChannel
import KineticsProtocol
import KineticsSystem

/// Puts the events of one publisher's channel into the mailboxes. No handler runs, so a slow reader holds up nobody.
final class EventRunner: RequestRunner {
    private let sender: String
    private let mailboxes: Mailboxes
    private let routes: RouteTable
    /// Most sends are on the topic of the last.
    private var lastRoute: Route?

    init(for channel: ChannelOpened, mailboxes: Mailboxes, routes: RouteTable) {
        sender = channel.peer.endpoint.bundleID
        self.mailboxes = mailboxes
        self.routes = routes
    }

    func refusal(numbered code: Int, of route: Route) -> AppKineticsError {
        AccessRules.error(numbered: code, for: route, from: sender)
    }

    func start(_ message: IncomingMessage, leases: [DescriptorLease], deadline: Instant, on channel: ProviderChannel)
        throws -> Work?
    {
        let route =
            if let lastRoute, lastRoute.bytes == message.route { lastRoute } else { try Route(bytes: message.route) }
        lastRoute = route
        guard message.kind == .send, route.method == TopicAction.publish.rawValue, leases.isEmpty else {
            throw AppKineticsError(.invalidParams, "An event is a send to the method \"publish\", without attachments.")
        }
        let topic = route.service.id
        let batch = try message.body.withUnsafeBytes(EventBatch.init)
        if let definition = routes.definitions.topics[topic] {
            for event in batch.events { try definition.checkEvent(params: event.params) }
        }
        try mailboxes.deliver(batch, on: topic, from: sender)
        return nil
    }
}
