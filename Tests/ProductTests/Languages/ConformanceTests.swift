import AppKinetics
import Foundation
import KineticsProtocol
import KineticsSystem
import TestSupport
import XCTest

/// Every way to write an app calls every other, and all must behave alike. See Tests/Programs/Peers/README.md.
final class ConformanceTests: ProductTestCase {
    private struct Pair: CustomStringConvertible, Sendable {
        let consumer: String
        let provider: String
        let driver: Application

        var description: String { "from \(consumer) to \(provider)" }

        /// Has the consumer make a request, and returns what came of it.
        func run(_ action: String, _ method: String, _ params: Value = .null, _ extra: [String: Value] = [:])
            async throws -> Value
        {
            let order = extra.merging(["to": .string(provider), "method": .string(method), "params": params]) { $1 }
            return try await driver.call(
                consumer, service: SwiftPeer.drive, method: action, params: .dictionary(order), timeout: patience
            ).params
        }
    }

    private static let noLuck: [String: Value] = [
        "name": "serviceError", "code": 7, "message": "No luck.", "delivered": "yes",
    ]

    private var peers: [String] = []
    private var pairs: [Pair] = []
    private var cPeer: RunningProcess?

    override func setUp() async throws {
        try await super.setUp()
        try world.useLibrary()
        try world.startBroker()
        let folder = Checkout.root + "/Tests/Programs/Peers"
        let program = try world.compile("Tests/Programs/Peers/peer.c")
        _ = try await SwiftPeer(as: world.open(register("swift")))
        try register("c", "--exec", program)
        cPeer = try world.start([program]).awaitLine("ready")
        // The first request launches each of the others. An interpreter cannot load a sanitized library.
        try register("worker", "--worker", "--", folder + "/worker_peer.py")
        if !isSanitized {
            try register("blocking", "--exec", folder + "/blocking_peer.py")
            try register("asyncio", "--exec", World.python, "--", folder + "/asyncio_peer.py")
        }
        let driver = try await world.addConsumer()
        pairs = peers.flatMap { consumer in peers.map { Pair(consumer: consumer, provider: $0, driver: driver) } }
    }

    override func tearDown() async throws {
        XCTAssertEqual(cPeer?.errorsSoFar ?? "", "")
        try await super.tearDown()
    }

    @discardableResult
    private func register(_ language: String, _ options: String...) throws -> String {
        let bundleID = "com.example.\(language)"
        let words =
            ["app", "register", "--bundle-id", bundleID, "--provides", testService, "--provides", SwiftPeer.drive]
            + options
        _ = try World.succeeded(world.attempt(words), words)
        try world.activate(bundleID)
        peers.append(bundleID)
        return bundleID
    }

    private func numbers(below count: Int64) -> [Value] { (0..<count).map(Value.integer) }

    private func awaitCounter(_ name: String, reaching count: Int) async throws {
        for peer in peers {
            var found: Int64 = 0
            try await eventually("\(peer) has \(name) \(count)") {
                found = try await pairs[0].driver.ask("state", of: peer).params[name]?.integer ?? 0
                return found >= count
            }
            XCTAssertEqual(Int(found), count, "\(name) in \(peer)")
        }
    }

    /// Starts the same request from every consumer to every provider.
    private func startAll(_ action: String, _ method: String, _ params: Value = .null, _ extra: [String: Value] = [:])
        -> [Task<Value, any Error>]
    {
        pairs.map { pair in Task { try await pair.run(action, method, params, extra) } }
    }

    func testValuesAttachmentsErrorsAndProgressComeThroughExactly() async throws {
        let deep = (0..<Limits.parameterDepth - 2).reduce(Value.null) { inner, _ in [inner] }
        let values: [Value] = [
            .null, true, 1, 1.0, -0.25, .integer(.min), .integer(.max), .double(.infinity), "", "é\u{0}\n\u{2028}😀",
            .bytes(Data()), .bytes(Data(0...255)), [], [:],
            ["": [1, 1.0, false, .null], "a\u{0}b": ["é": .bytes(Data([0]))]],
            .string(String(repeating: "x", count: 300_000)), deep,
        ]
        let file = Value.bytes(Data(randomBytes(200_000)))
        for pair in pairs {
            for value in values {
                let result = try await pair.run("call", "echo", value)
                XCTAssertTrue(
                    result == ["params": value, "files": [], "progress": .null],
                    "\(pair): \(result.description.prefix(300))")
            }
            let echoed = try await pair.run("call", "echo", 1, ["attach": file])
            XCTAssertTrue(echoed["files"] == [["note.txt", file]], "\(pair)")
            let stored = try await pair.run("call", "store", .null, ["attach": file])
            XCTAssertTrue(stored["files"] == [["kept.bin", file]], "\(pair)")

            let sender = try await pair.run("call", "sender")
            XCTAssertEqual(sender["params"], .string(pair.consumer), "\(pair)")
            let progress = try await pair.run("call", "progress")
            XCTAssertEqual(progress["progress"], [0.5, "half"], "\(pair)")
            let failed = try await pair.run("call", "fail", [1])
            XCTAssertEqual(
                failed["error"], .dictionary(Self.noLuck.merging(["userInfo": ["why": [1]]]) { $1 }), "\(pair)")
            let unknown = try await pair.run("call", "nonsense")
            XCTAssertEqual(
                [unknown["error"]?["name"], unknown["error"]?["delivered"]], ["methodNotFound", "yes"], "\(pair)")
            let absent = try await Pair(consumer: pair.consumer, provider: "com.example.absent", driver: pair.driver)
                .run("call", "echo")
            XCTAssertEqual(
                [absent["error"]?["name"], absent["error"]?["delivered"]], ["applicationNotFound", "no"], "\(pair)")
        }
    }

    func testStreamsSendsTopicsAndCancellation() async throws {
        for pair in pairs {
            let whole = try await pair.run("stream", "count", 100)
            XCTAssertEqual(whole, ["items": .array(numbers(below: 100)), "reply": "done"], "\(pair)")
            let broken = try await pair.run("stream", "break", 2)
            let error = Value.dictionary(Self.noLuck.merging(["userInfo": ["why": 2]]) { $1 })
            XCTAssertEqual(broken, ["items": [0, 1], "error": error], "\(pair)")
            let event = try await pair.run("listen", "publish", ["news": 1.5])
            XCTAssertEqual(event, ["sender": .string(pair.provider), "params": ["news": 1.5]], "\(pair)")
            expect(try await pair.run("send", "add"), [:])
        }
        try await awaitCounter("added", reaching: peers.count)

        for late in startAll("call", "hold", .null, ["timeout": 2.0]) {
            let error = try await late.value["error"]
            XCTAssertEqual([error?["name"], error?["delivered"]], ["timedOut", "yes"])
        }
        try await awaitCounter("cancelled", reaching: peers.count)
    }

    func testLeavingAStreamCancelsItsHandler() async throws {
        for left in startAll("stream", "halves", 3, ["take": 3]) { expect(try await left.value, ["items": [0, 1, 2]]) }
        for peer in peers {
            // A handler that learns of it while it sends its last item never begins to hold.
            try await eventually("\(peer) holds nothing") {
                let state = try await pairs[0].driver.ask("state", of: peer).params
                return state["held"] == state["cancelled"] && state["held"] != 0
            }
        }
    }

    func testBrokerKillsLoseAndRepeatNothingOnTheRelayOrOnLanes() async throws {
        let callsForALane = Limits.requestsBeforeLane + 8
        for round in 1...2 {
            let calls = startAll("call", "hold")
            let streams = startAll("stream", "halves", 20)
            try await awaitCounter("held", reaching: round * 2 * peers.count)
            try world.restartBroker()
            for peer in peers { try await pairs[0].driver.ask("release", of: peer) }
            for call in calls { expect(try await call.value, ["params": .null, "files": [], "progress": .null]) }
            let items = Value.array(numbers(below: 20) + numbers(below: 20))
            for stream in streams { expect(try await stream.value, ["items": items, "reply": .null]) }

            // These run through another kill, and earn the next round its lanes.
            let adders = pairs.map { pair in
                Task {
                    var sums: [Int64] = []
                    for _ in 0..<callsForALane {
                        sums.append(try await pair.run("call", "add")["params"]?.integer ?? 0)
                    }
                    return (pair.provider, sums)
                }
            }
            try await eventually("they have begun") {
                try await pairs[0].driver.ask("state", of: peers[0]).params["added"] != 0
            }
            if round == 2 { try world.restartBroker() }
            var sums: [String: [Int64]] = [:]
            for adder in adders {
                let (provider, own) = try await adder.value
                sums[provider, default: []] += own
            }
            let total = Int64(callsForALane * peers.count)
            for peer in peers {
                XCTAssertEqual(sums[peer]?.sorted(), (1...total).map { $0 + Int64(round - 1) * total }, peer)
            }
        }
        try await awaitCounter("held", reaching: 4 * peers.count)
        try await awaitCounter("cancelled", reaching: 0)
    }
}
