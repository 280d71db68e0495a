import KineticsChannel
import KineticsProtocol

// A handler's outcome as it goes on the wire.

extension Reply {
    /// Send the error in place of a reply that throws here. Inlined, it would swell every handler task's frame.
    @inline(never) func message(on route: KnownRoute) throws -> OutgoingMessage {
        try route.method?.checkReply(params: params)
        return try MessageBody(params: params, attachments: attachments, foreground: foreground).message(.reply)
    }
}

extension OutgoingMessage {
    static func failure(_ error: any Error, on route: KnownRoute) -> OutgoingMessage? {
        var wire = WireError(error)
        if wire.domain == "" { wire.domain = route.route.service.id }
        let body =
            (try? [UInt8](cbor: wire))
            ?? (try? [UInt8](
                cbor: WireError(AppKineticsError(.limitExceeded, "The provider's error is too large to send."))))
        return body.map { OutgoingMessage(.failure, body: $0) }
    }
}
