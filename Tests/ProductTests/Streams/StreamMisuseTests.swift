import KineticsChannel
import KineticsProtocol
import KineticsSystem
import XCTest

@testable import AppKinetics

final class StreamMisuseTests: CallingTestCase {
    func testStreamSentToAnAppWithoutTheFeatureCostsOnlyItsSender() async throws {
        try world.addApp("com.example.old")
        let old = try await world.open("com.example.old", features: [])
        try await old.provide(testService) { _ in Reply(params: "It was passed on.") }
        let calls = try app.session.calls
        let route = try calls.route(service: testService, version: "1", method: "m")
        let request = PendingCall(
            try MessageBody(params: .null).message(.stream, route: route.route.bytes),
            to: .init(purpose: .service, address: "com.example.old"), timeout: patience)
        let delivery = calls.consumer.withLock { StreamCall(starting: request, with: $0, progress: nil).delivery }
        await expectError(.providerExited) { try await delivery.value }
        try await eventually("it is audited") { try world.cli("log").output.contains("has not offered") }
    }

    func testCancelledStreamNeverLooksComplete() async throws {
        let stream = try await app.count(["count": 3])
        // Replies come in the order of their handlers' ends, so the stream's is there by now.
        try await eventually("all are yielded") { try await app.ask("yielded").params == 3 }
        try await app.ask("echo")
        stream.cancel()
        await expectError(.cancelled) { for try await _ in stream {} }
    }
}
