import AppKinetics
import AppKineticsTesting
import KineticsSystem
import XCTest

final class TestBrokerTests: XCTestCase {
    func testCallIsAnsweredAndNothingIsLeftBehind() async throws {
        let home = try await TestBroker.run { broker in
            let server = try await broker.app("test.server")
            let client = try await broker.app("test.client")
            try await server.provide("test.echo") { Reply(params: [.string($0.sender), $0.params]) }
            let reply = try await client.call("test.server", service: "test.echo", method: "echo", params: 7)
            XCTAssertEqual(reply.params, ["test.client", 7])
            return broker.home
        }
        XCTAssertFalse(Files.exists(home))
    }

    func testAttachmentCanBeKeptAndSentBack() async throws {
        try await TestBroker.run { broker in
            let server = try await broker.app("test.server")
            let client = try await broker.app("test.client")
            try await server.provide("test.inbox") { request in
                for file in request.attachments { try await server.files.keep(file, at: "inbox/\(file.name)") }
                return Reply(attachments: request.attachments)
            }
            let contents = Data(randomBytes(200_000))
            let file = try await client.files.attachment(named: "plan.md", contents: contents)
            let reply = try await client.call("test.server", service: "test.inbox", method: "put", attachments: [file])
            let kept = try await server.files.read("inbox/plan.md")
            let returned = try await reply.attachments.first?.data()
            XCTAssertEqual(kept, contents)
            XCTAssertEqual(returned, contents)
        }
    }

    func testCallInFlightSurvivesARestartAndRunsOnce() async throws {
        try await TestBroker.run { broker in
            let server = try await broker.app("test.server")
            let client = try await broker.app("test.client")
            let seen = Guarded<[Value]>([])
            try await server.provide("test.echo") { request in
                seen.withLock { $0.append(request.params) }
                // Restarting from the handler is what makes sure that the call is in flight.
                if request.params == 1 { try await broker.restart() }
                return Reply(params: request.params)
            }
            for params: Value in [1, 2] {
                let reply = try await client.call("test.server", service: "test.echo", method: "echo", params: params)
                XCTAssertEqual(reply.params, params)
            }
            XCTAssertEqual(seen.value, [1, 2])
        }
    }
}
