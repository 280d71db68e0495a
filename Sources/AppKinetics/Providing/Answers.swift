import KineticsChannel
import KineticsProtocol

extension OutgoingMessage {
    /// What `makeReply` returns or throws, as it goes on the wire, or nil where there is nothing to say. A reply that
    /// cannot be sent is replaced by the reason.
    @inline(__always) static func answer(
        to sender: String, on route: KnownRoute, using preparer: AttachmentPreparer,
        _ makeReply: () async throws -> Reply?
    ) async -> OutgoingMessage? {
        do {
            guard var reply = try await makeReply() else { return nil }
            if !reply.attachments.isEmpty {
                reply.attachments = try await preparer.prepare(reply.attachments, for: sender)
            }
            return try encode(reply, on: route)
        } catch {
            return encode(error, on: route)
        }
    }

    /// The same for a reply without attachments, which needs no waiting.
    static func answer(_ outcome: Result<Reply?, any Error>, on route: KnownRoute) -> OutgoingMessage? {
        do {
            return try outcome.get().map { try encode($0, on: route) }
        } catch {
            return encode(error, on: route)
        }
    }

    /// Inlined, it would swell every handler task's frame.
    @inline(never) private static func encode(_ reply: Reply, on route: KnownRoute) throws -> OutgoingMessage {
        try route.method?.checkReply(params: reply.params)
        let body = MessageBody(params: reply.params, attachments: reply.attachments, foreground: reply.foreground)
        return try body.message(.reply)
    }

    @inline(never) private static func encode(_ error: any Error, on route: KnownRoute) -> OutgoingMessage? {
        var wire = WireError(error)
        if wire.domain == "" { wire.domain = route.route.service.id }
        let tooLarge = WireError(AppKineticsError(.limitExceeded, "The provider's error is too large to send."))
        guard let body = (try? [UInt8](cbor: wire)) ?? (try? [UInt8](cbor: tooLarge)) else { return nil }
        return OutgoingMessage(.failure, body: EncodedValue(body))
    }
}
