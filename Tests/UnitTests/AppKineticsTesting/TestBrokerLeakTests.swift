import AppKinetics
import AppKineticsTesting
import KineticsSystem
import XCTest

final class TestBrokerLeakTests: XCTestCase {
    func testRestartsWithLiveConnectionsLeaveNoDescriptors() async throws {
        let loop = try EventLoop.shared()
        let before = try openDescriptors().count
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
        while try openDescriptors().count > before, Instant.now < deadline {
            try await loop.sleep(for: .milliseconds(2))
        }
        let open = try openDescriptors()
        XCTAssertLessThanOrEqual(open.count, before, "\(open)")
    }

    /// XCTest's own run loop and Dispatch make their event loops at moments of their own, so those are left out. A test
    /// broker uses the shared loop, and its only timer is on the boot clock.
    private func openDescriptors() throws -> [String] {
        try Files.list("/proc/self/fd").compactMap { number in
            guard let target = try? Files.readLink("/proc/self/fd/" + number) else { return nil }
            let details = String(
                decoding: (try? Files.read("/proc/self/fdinfo/" + number, limit: 1 << 20)) ?? [], as: UTF8.self)
            let isEventLoop =
                target.contains("[event")
                || (target.contains("[timerfd]") && !details.contains("clockid: \(CLOCK_BOOTTIME)"))
            return isEventLoop ? nil : target
        }
    }
}
