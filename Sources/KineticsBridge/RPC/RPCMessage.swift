import AppKinetics
import KineticsProtocol

/// One line of JSON-RPC 2.0.
package enum RPCMessage: Sendable {
    /// Without an ID it is a notification, and gets no answer.
    case request(id: Value?, method: String, params: Value)
    case answer(id: Value, Result<Value, RPCError>)

    /// A line that is no message, and what to answer.
    package struct Fault: Error {
        package let id: Value
        package let error: RPCError

        init(id: Value = .null, code: Int = RPCError.invalidRequest, _ message: String) {
            self.id = id
            error = RPCError(AppKineticsError(.invalidArgument, message), code: code)
        }

        fileprivate init(unreadable cause: any Error) {
            id = .null
            error = RPCError(cause, code: RPCError.parseError)
        }
    }

    /// A message wraps parameters in up to so many levels, which must not count against their limits.
    private static let envelopeDepth: Int = 4

    package init(line: [UInt8]) throws(Fault) {
        let value: Value
        do {
            value = try JSONReader.read(line, source: "The line", envelopeDepth: Self.envelopeDepth)
        } catch {
            throw Fault(unreadable: error)
        }
        guard let fields = value.dictionary else {
            throw Fault("The line is \(value.typeName). Write one object a line, and no batches.")
        }
        if let id = fields["id"], id != .null, id.string == nil, id.number?.isFinite != true {
            throw Fault(#"The "id" is \#(id.typeName). Give a string or a finite number."#)
        }
        self = if fields["method"] == nil { try Self.answer(in: fields) } else { try Self.request(in: fields) }
    }

    package var line: [UInt8] {
        var text = #"{"jsonrpc":"2.0""#
        text.reserveCapacity(512)
        func add(_ key: String, _ value: Value) {
            text += key
            value.appendJSON(to: &text)
        }
        switch self {
        case .request(let id, let method, let params):
            if let id { add(#","id":"#, id) }
            add(#","method":"#, .string(method))
            add(#","params":"#, params)
        case .answer(let id, let outcome):
            add(#","id":"#, id)
            switch outcome {
            case .success(let result): add(#","result":"#, result)
            case .failure(let error): add(#","error":"#, error.value)
            }
        }
        text += "}\n"
        return Array(text.utf8)
    }

    /// Whether writing it takes about as long as a trip to a worker thread, at most.
    var isShort: Bool {
        var budget = 16 << 10
        switch self {
        case .request(_, _, let content), .answer(_, .success(let content)): return content.fits(&budget)
        case .answer(_, .failure(let error)): return error.value.fits(&budget)
        }
    }

    private static func request(in fields: [String: Value]) throws(Fault) -> RPCMessage {
        let id = fields["id"]
        guard fields["jsonrpc"] == "2.0" else { throw Fault(id: id ?? .null, #"The request lacks "jsonrpc": "2.0"."#) }
        guard let method = fields["method"]?.string else {
            throw Fault(id: id ?? .null, #"The "method" is no string."#)
        }
        return .request(id: id, method: method, params: fields["params"] ?? .null)
    }

    /// An answer is read leniently, since its request would otherwise wait until its deadline.
    private static func answer(in fields: [String: Value]) throws(Fault) -> RPCMessage {
        guard let id = fields["id"] else {
            throw Fault(#"The line has neither the "method" of a request nor the "id" of an answer."#)
        }
        if let error = fields["error"], error != .null { return .answer(id: id, .failure(RPCError(reading: error))) }
        guard let result = fields["result"] else {
            // The ID would make the client take this for the answer to a request of its own.
            throw Fault(#"The line has no "method", "result" or "error". For an empty answer, give "result": null."#)
        }
        return .answer(id: id, .success(result))
    }
}

extension Value {
    /// Takes about its encoded size from `budget`, and stops as soon as that is spent.
    fileprivate func fits(_ budget: inout Int) -> Bool {
        budget -= 16
        switch self {
        case .string(let text): budget -= text.utf8.count
        case .bytes(let data): budget -= data.count
        case .array(let elements): return elements.allSatisfy { $0.fits(&budget) }
        case .dictionary(let entries):
            return entries.allSatisfy { Value.string($0.key).fits(&budget) && $0.value.fits(&budget) }
        default: break
        }
        return budget > 0
    }
}
