import AppKinetics
import Foundation
import KineticsSystem
import XCTest

/// What one client, or the broker's death, must not do to everybody else.
final class ResilienceTests: CallingTestCase {
    func testKillsUnderLoadLoseRepeatAndCorruptNothing() async throws {
        let (app, isDone, answered) = (try app, Guarded(false), Guarded(0))
        let lanes = (Int64(0)..<4).map { lane in
            Task {
                var sent: [Value] = []
                while !isDone.value {
                    let mark: Value = [.integer(lane), .integer(Int64(sent.count))]
                    try await app.ask("record", mark)
                    sent.append(mark)
                    if sent.count.isMultiple(of: 10) { try await Self.echoFileAndBulk(through: app) }
                    answered.withLock { $0 += 1 }
                }
                return sent
            }
        }
        defer { isDone.withLock { $0 = true } }
        for _ in 0..<10 {
            let goal = answered.value + 100
            try await eventually("calls are flowing") { answered.value >= goal }
            try world.restartBroker(SIGKILL)
        }
        isDone.withLock { $0 = true }
        var sent: [[Value]] = []
        for lane in lanes { sent.append(try await lane.value) }
        let recorded = try await app.ask("recorded").params.array ?? []
        for (lane, marks) in zip(Int64(0)..., sent) {
            XCTAssertEqual(recorded.filter { $0.array?.first == .integer(lane) }, marks)
        }
    }

    // Fault 1.
    func testProviderThatStopsReadingHoldsUpNobodyElse() async throws {
        let (app, other) = (try app, "com.example.other")
        try world.addProvider(other)
        try await app.ask("echo")
        try process.freeze()
        let backlog = (0..<100).map { _ in Task { try await app.ask("echo", .bytes(Data(count: 1 << 20))).params } }
        try await eventually("status names the full queue") {
            try await world.status().apps.filter(\.queueFull).map(\.bundleID) == [provider]
        }
        try await Self.echoFileAndBulk(through: app, of: other)
        let queued = try await world.status().apps.map(\.queuedBytes).reduce(0, +)
        XCTAssertLessThan(queued, 8 << 20)
        try process.signal(SIGCONT)
        for call in backlog { expect(try await call.value, .bytes(Data(count: 1 << 20))) }
    }

    // Fault 2.
    func testBrokerOutOfDescriptorsServesItsAppsAndRecovers() async throws {
        try world.stopBroker()
        try world.startBroker(wrapper: ["prlimit", "--nofile=100:100"])
        try await app.ask("echo")
        var leaked = try (0..<300).map { _ in try UnixSocket.connect(to: world.home.appSocket) }
        for number in Int64(0)..<100 { expect(try await app.ask("echo", .integer(number)).params, .integer(number)) }
        leaked.removeAll()
        try await eventually("it accepts again") { (try? await world.status()) != nil }
        _ = try world.startTestApp(provider)
    }

    // Fault 3.
    func testClientsThatLeaveAtOnceLeaveNoDescriptors() async throws {
        try await app.ask("echo")
        let before = try await world.status().descriptors
        for _ in 0..<500 { _ = try UnixSocket.connect(to: world.home.appSocket) }
        // This one is accepted after all of those.
        try world.startTestApp(provider).finish(after: SIGKILL)
        try await eventually("the count is back") { try await world.status().descriptors <= before }
        expect(try await app.ask("echo", 1).params, 1)
    }

    // Fault 4.
    func testClosedOrFullLogStopsNoCall() async throws {
        for (number, redirection) in ["2>&-", "2>/dev/full"].enumerated() {
            try world.stopBroker()
            try world.startBroker(wrapper: ["sh", "-c", "exec \"$0\" \"$@\" \(redirection)"])
            try await Self.echoFileAndBulk(through: world.addConsumer("com.example.new\(number)"))
            XCTAssertEqual(try world.stopBroker()?.status, .exited(0))
        }
    }

    private static func echoFileAndBulk(through app: Application, of peer: String = provider) async throws {
        let contents = Data(randomBytes(300_000))
        let file = try await app.files.attachment(named: "a", contents: contents)
        let reply = try await app.ask("echo", .bytes(contents), attaching: [file], of: peer)
        XCTAssertEqual(reply.params, .bytes(contents))
        expect(try await reply.attachments.first?.data(), contents)
    }
}
