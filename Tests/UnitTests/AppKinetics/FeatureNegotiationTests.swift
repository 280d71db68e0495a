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
}
