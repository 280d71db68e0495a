import KineticsBridge
import KineticsModel
import KineticsProtocol

/// What a worker writes to `serve`.
extension Probe {
    static func workerLines() -> Probe {
        let seeds: [String] = [
            #"{"jsonrpc":"2.0","id":1,"result":{"params":7}}"#,
            #"{"jsonrpc":"2.0","id":"a","method":"call","params":{"to":"com.example.notes","params":[1.0,null]}}"#,
            #"{"jsonrpc":"2.0","method":"yield","params":{"request":1,"params":{"$base64":"AP8="}}}"#,
            #"{"jsonrpc":"2.0","id":null,"error":{"code":-32601,"message":"No\n\ud83d\ude00","data":[]}}"#,
            "\u{FEFF}" + #"{"id":2.5,"error":"broken"}"#,
        ]
        return Probe(name: "worker lines", seeds: seeds.map { Array($0.utf8) }) { bytes in
            let message: RPCMessage
            do {
                message = try RPCMessage(line: bytes)
            } catch let fault as RPCMessage.Fault {
                try demand(
                    [-32700, -32600].contains(fault.error.code), "a malformed line gets one of JSON-RPC's codes")
                try checkReadsBack(.answer(id: fault.id, .failure(fault.error)))
                return false
            }
            try checkReadsBack(message)
            return true
        }
    }

    /// An input is what stands under "error". It counts as accepted if the caller gets it as the worker's own.
    static func workerErrors() -> Probe {
        let seeds: [String] = [
            #"{"code":7,"message":"No paper","data":{"tray":2}}"#, #""broken""#,
            #"{"code":1,"message":"m","data":{"name":"serviceError","domain":"d","userInfo":{"a":[1]}}}"#,
        ]
        return Probe(name: "worker errors", seeds: seeds.map { Array($0.utf8) }) { bytes in
            guard let value = try unlessRefused({ try JSONReader.read(bytes, source: "The input") }) else {
                return false
            }
            let error = RPCError(reading: value).forCaller
            try demand(
                error is ServiceError || error is AppKineticsError, "a caller gets one of the two kinds of error")
            let shown = RPCError(error)
            let passedOn = RPCError(RPCError(reading: shown.value).forCaller)
            try demand(passedOn.value.isIdentical(to: shown.value), "an error that is passed on stays the same")
            return error is ServiceError
        }
    }

    private static func checkReadsBack(_ message: RPCMessage) throws {
        let line = message.line
        try demand(line.firstIndex(of: 0x0A) == line.count - 1, "a message is one line")
        try demand(
            RPCMessage(line: line.dropLast()).parts.isIdentical(to: message.parts), "a line reads back as written")
        // An open operation is looked up by its ID, which NaN would never match.
        if case .request(let id?, _, _) = message { try demand(Set([id]).contains(id), "an ID can be found again") }
    }
}

extension RPCMessage {
    fileprivate var parts: Value {
        switch self {
        case .request(let id, let method, let params): [.array(id.map { [$0] } ?? []), .string(method), params]
        case .answer(let id, .success(let result)): ["id": id, "result": result]
        case .answer(let id, .failure(let error)): ["id": id, "error": error.value]
        }
    }
}
