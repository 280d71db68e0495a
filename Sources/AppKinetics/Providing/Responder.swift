import KineticsChannel
import KineticsSystem

/// Answers a send after its handler has returned, as the GD interface may. It keeps none of the request's files open.
package struct Responder: Sendable {
    package let sender: String
    private let origin: Request.Origin
    private let route: KnownRoute
    private let provider: LoopBound<Provider>
    private let attachments: AttachmentPreparer

    package init(to request: Request, in app: Application) {
        sender = request.sender
        origin = request.origin
        route = request.route
        provider = app.session.provider
        attachments = app.session.attachments
    }

    package func check(_ reply: Reply) throws { try route.method?.checkReply(params: reply.params) }

    /// Where the consumer has gone, the answer is dropped.
    package func answer(with outcome: Result<Reply, any Error>) async {
        let answer = await OutgoingMessage.answer(to: sender, on: route, using: attachments) { try outcome.get() }
        guard let answer else { return }
        provider.withLock { $0.channels[origin.channel]?.send(answer, answering: origin.number) }
    }
}
