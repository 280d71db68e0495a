import KineticsChannel
import KineticsProtocol
import KineticsSystem

@testable import AppKinetics

extension Application {
    /// Publishes to subscribers that the broker has not named this time.
    func publishRegardless(_ params: Value, to subscribers: [Subscriber]) async throws -> Publication {
        let outcome = Promise<Publication>()
        try session.publisher.withLock {
            $0.publish(
                [try CBORWriter.encode(params)], on: try TopicAction.publish.route(for: testTopic), to: subscribers,
                then: outcome.succeed)
        }
        return try await outcome.value
    }
}
