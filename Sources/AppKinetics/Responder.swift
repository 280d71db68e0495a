import KineticsChannel
import KineticsSystem

/// Answers a send after its handler has returned, as the GD interface may. It keeps none of the request's files open.
package struct Responder: Sendable {
    package let sender: String
    private let origin: Request.Origin
    private let route: KnownRoute
    private let session: Session

    package init(to request: Request, in app: Application) {
        (sender, origin, route, session) = (request.sender, request.origin, request.route, app.session)
    }

    package func check(_ reply: Reply) throws { try route.method?.checkReply(params: reply.params) }

    /// Where the consumer has gone, the answer is dropped.
    package func answer(with outcome: Result<Reply, any Error>) async {
        let message: OutgoingMessage?
        do {
            var reply = try outcome.get()
            if !reply.attachments.isEmpty { try await session.prepare(&reply, for: sender) }
            message = try reply.message(on: route)
        } catch { message = .failure(error, on: route) }
        guard let message else { return }
        session.loop.withLock { session.provider.channels[origin.channel]?.send(message, answering: origin.number) }
    }
}
