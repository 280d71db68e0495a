import AppKinetics
import AppKineticsTesting
import KineticsSystem
import XCTest

final class TestBrokerLeakTests: XCTestCase {
    func testRestartsWithLiveConnectionsLeaveNoDescriptors() async throws {
        let loop = try EventLoop.shared()
        let before = try Files.list("/proc/self/fd").count
        try await TestBroker.run { broker in
            let server = try await broker.app("test.server")
            let client = try await broker.app("test.client")
            try await server.provide("test.echo") { Reply(params: $0.params) }
            for round: Value in [1, 2, 3] {
                try await broker.restart()
                let reply = try await client.call("test.server", service: "test.echo", method: "echo", params: round)
                XCTAssertEqual(reply.params, round)
            }
        }
        // Tasks that were cancelled let go of their sockets a moment later, and nothing announces it.
        let deadline = Instant.now + .seconds(20)
        while try Files.list("/proc/self/fd").count > before, Instant.now < deadline {
            try await loop.sleep(for: .milliseconds(2))
        }
        let open = try Files.list("/proc/self/fd")
        XCTAssertLessThanOrEqual(
            open.count, before, "\(open.compactMap { try? Files.readLink("/proc/self/fd/" + $0) })")
    }
}
