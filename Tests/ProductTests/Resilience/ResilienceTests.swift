import AppKinetics
import Foundation
import KineticsSystem
import XCTest

/// What a stalled client, a shortage or a dead log must not do to everybody else.
final class ResilienceTests: CallingTestCase {
    // Fault 1.
    func testProviderThatStopsReadingHoldsUpNobodyElse() async throws {
        let app = try app
        let other = "com.example.other"
        try world.addProvider(other)
        try await app.ask("echo")
        try process.freeze()
        let backlog = (0..<100).map { _ in Task { try await app.ask("echo", .bytes(Data(count: 1 << 20))).params } }
        try await eventually("status names the full queue") {
            try await world.status().apps.filter(\.queueFull).map(\.bundleID) == [provider]
        }
        try await app.echoFileAndBulk(of: other)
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
        let pid = try XCTUnwrap(world.broker).pid
        // First it keeps its reserve. Then it has none, and cannot even accept.
        for limit in [100, 10] {
            try world.shell("prlimit --pid \(pid) --nofile=\(limit):")
            leaked.append(try UnixSocket.connect(to: world.home.appSocket))
            for number in Int64(0)..<100 {
                expect(try await app.ask("echo", .integer(number)).params, .integer(number))
            }
            try await eventually("it sleeps, and so does not spin") { try statusLine("State", of: pid).contains("S (") }
        }
        leaked.removeAll()
        try world.shell("prlimit --pid \(pid) --nofile=100:")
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
            try await world.addConsumer("com.example.new\(number)").echoFileAndBulk()
            XCTAssertEqual(try world.stopBroker()?.status, .exited(0))
        }
    }
}

extension Application {
    func echoFileAndBulk(of peer: String = provider) async throws {
        let contents = Data(randomBytes(300_000))
        let file = try await files.attachment(named: "a", contents: contents)
        let reply = try await ask("echo", .bytes(contents), attaching: [file], of: peer)
        XCTAssertEqual(reply.params, .bytes(contents))
        expect(try await reply.attachments.first?.data(), contents)
    }
}
