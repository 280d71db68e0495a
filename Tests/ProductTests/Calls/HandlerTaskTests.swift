import AppKinetics
import KineticsSystem
import XCTest

/// A task runs one handler after another, and must carry nothing over.
final class HandlerTaskTests: CallingTestCase {
    @TaskLocal private static var tag: Int64 = 0

    func testNoHandlerFindsTheCancellationOrTheValuesOfAnEarlierOne() async throws {
        let app = try app
        let begun = Promise<Void>()
        let ended = Promise<Void>()
        try await Self.$tag.withValue(1) {
            try await app.provide(testService) { request in
                switch request.method {
                case "wait":
                    begun.succeed(())
                    try? await Promise<Void>().value
                    ended.succeed(())
                case "cancelItself": withUnsafeCurrentTask { $0?.cancel() }
                default: return Reply(params: [.bool(Task.isCancelled), .integer(Self.tag)])
                }
                return nil
            }
        }
        let waiting = Task { try await app.ask("wait", of: consumer) }
        try await begun.value
        waiting.cancel()
        try await ended.value
        expect(try await app.ask("look", of: consumer).params, [false, 0])
        try await app.ask("cancelItself", of: consumer)
        expect(try await app.ask("look", of: consumer).params, [false, 0])
    }
}
