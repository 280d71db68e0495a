import KineticsModel
import KineticsProtocol
import KineticsSystem
import XCTest

/// The test's end of a JSON-RPC session. It uses none of the product's own code for the protocol.
final class RPCPeer {
    private var input: Descriptor?
    private let readLine: () throws -> String
    /// What came while the test waited for something else.
    private var unclaimed: [Value] = []
    private var lastID: Int64 = 1000

    init(writingTo input: Descriptor, readLine: @escaping () throws -> String) {
        self.input = input
        self.readLine = readLine
    }

    // MARK: Writing

    func write(line: String) throws { try XCTUnwrap(input).write(line + "\n") }

    func write(_ fields: [String: Value]) throws {
        try write(line: Value.dictionary(fields.merging(["jsonrpc": "2.0"]) { given, _ in given }).description)
    }

    func notify(_ method: String, _ params: Value) throws { try write(["method": .string(method), "params": params]) }

    /// Returns the ID.
    @discardableResult
    func start(_ method: String, _ params: Value = [:]) throws -> Value {
        lastID += 1
        try write(["id": .integer(lastID), "method": .string(method), "params": params])
        return .integer(lastID)
    }

    func answer(_ request: Value, with result: Value) throws { try write(["id": request.at("id"), "result": result]) }

    func closeInput() { input = nil }

    // MARK: Reading

    func next(where isWanted: (Value) -> Bool = { _ in true }) throws -> Value {
        if let index = unclaimed.firstIndex(where: isWanted) { return unclaimed.remove(at: index) }
        while true {
            let message = try json(readLine())
            if isWanted(message) { return message }
            unclaimed.append(message)
        }
    }

    func next(_ method: String) throws -> Value { try next { $0["method"] == .string(method) } }

    func answer(to id: Value) throws -> Value { try next { $0["method"] == nil && $0["id"] == id } }

    func result(of id: Value) throws -> Value {
        let answer = try answer(to: id)
        guard let result = answer["result"] else { throw TestFailure("The operation failed: \(answer)") }
        return result
    }

    // MARK: Operations

    /// The operation must succeed.
    @discardableResult
    func run(_ method: String, _ params: Value = [:]) throws -> Value { try result(of: start(method, params)) }

    /// Returns the handle that the operation gives.
    func open(_ method: String, _ params: Value = [:]) throws -> Value { try run(method, params).at("handle") }

    /// The name of the operation's error, or null if it succeeds.
    func failure(_ method: String, _ params: Value = [:]) throws -> Value {
        try answer(to: start(method, params)).at("error", "data", "name")
    }
}

func json(_ text: String) throws -> Value {
    try JSONReader.read(Array(text.utf8), source: "The line \(text.prefix(200))", envelopeDepth: 4)
}

extension Value {
    /// Null where there is no such field.
    func at(_ keys: String...) -> Value { keys.reduce(self) { $0[$1] ?? .null } }

    static func utf8(_ text: String) -> Value { .bytes(Data(text.utf8)) }

    /// The arguments of an operation that asks the test app.
    static func order(_ method: String, _ params: Value = .null, _ more: [String: Value] = [:]) -> Value {
        let fields: [String: Value] = [
            "to": .string(provider), "service": .string(testService), "method": .string(method), "params": params,
        ]
        return .dictionary(fields.merging(more) { _, given in given })
    }
}
