import AppKinetics
import AppKineticsTesting
import KineticsProtocol
import KineticsSystem
import XCTest

final class FeatureNegotiationTests: XCTestCase {
    private let feature = Feature(rawValue: "juggling")

    func testRequestThatNeedsAFeatureFailsAloneAtAProviderThatOfferedNone() async throws {
        try await TestBroker.run { broker in
            let provider = try await broker.app("test.old")
            let consumer = try await broker.app("test.consumer")
            let methods = Guarded<[String]>([])
            try await provider.provide("test.echo") { request in
                methods.withLock { $0.append(request.method) }
                return nil
            }
            do {
                _ = try await consumer.call("test.old", service: "test.echo", method: "juggle", needing: feature)
                XCTFail("The request was answered.")
            } catch let error as AppKineticsError {
                XCTAssertEqual(error.code, .unsupportedVersion)
                XCTAssertEqual(error.delivered, .no)
                assertContains(error.message, "test.old lacks")
            }
            try await consumer.call("test.old", service: "test.echo", method: "plain")
            XCTAssertEqual(methods.value, ["plain"])
        }
    }

    func testOfferedFeatureReachesPeersAlsoThroughTheNextBroker() async throws {
        try await TestBroker.run { broker in
            try await broker.app("test.new").close()
            var authorizer = Authorizer(bundleID: "test.new", home: try Home(root: broker.home))
            authorizer.viaAdminSocket = true
            authorizer.features = [feature]
            let provider = try await authorizer.run()
            addTeardownBlock { await provider.close(gracePeriod: .zero) }
            try await provider.provide("test.echo") { Reply(params: $0.params) }
            for name in ["test.first", "test.second"] {
                // This is answered only once the provider has attached to the present broker.
                try await provider.session.broker.announce { _ in }
                XCTAssertEqual(provider.session.broker.features ?? [], Feature.supported)
                let reply = try await broker.app(name).call(
                    "test.new", service: "test.echo", method: "juggle", params: 3, needing: feature)
                XCTAssertEqual(reply.params, 3)
                try await broker.restart()
            }
        }
    }
}
