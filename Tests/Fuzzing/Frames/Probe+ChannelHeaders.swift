import KineticsModel
import KineticsProtocol

extension Probe {
    /// An input is the payload of a channel frame.
    static func channelHeaders() throws -> Probe {
        let route = try Route(service: "com.example.notes", version: "1.2", method: "save").bytes
        let seeds: [[UInt8]] = [ChannelHeader.Kind.call, .send, .reply, .goodbye].map { kind in
            let header = ChannelHeader(channel: ChannelID(), kind: kind, isFromProvider: !kind.isRequest)
            return Array(header.frame(carrying: route + [1, 2, 3]).dropFirst(Frame.prefixSize))
        }
        return Probe(name: "header", seeds: seeds) { payload in
            var bytes = Frame.make(.channel, payload: payload)
            let parsed = try bytes.withUnsafeBytes { raw in
                let frame = Frame(raw)
                return try unlessRefused { try ChannelHeader(frame) }.map { ($0, Array($0.route(in: frame))) }
            }
            guard let (header, route) = parsed else { return false }
            // Readers ignore the spare flags and the spare byte.
            bytes[25] = bytes[25] & 15
            bytes[27] = 0
            try demand(
                header.frame(carrying: Array(bytes[ChannelHeader.size...])) == bytes, "a header is written as read")
            guard header.kind.isRequest else { return true }
            guard let read = try unlessRefused({ try Route(bytes: route) }) else { return false }
            try demand(read.bytes == route, "a route is written as read")
            return true
        }
    }
}
