import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

final class ProgressTests: CallingTestCase {
    private func progress(of notes: [Value]) async throws -> [CallProgress] {
        let seen = Guarded<[CallProgress]>([])
        let reply = try await app.call(provider, service: testService, method: "progress", params: .array(notes)) {
            note in
            seen.withLock { $0.append(note) }
        }
        XCTAssertEqual(reply.params, "done")
        return seen.value
    }

    func testFloodOfNotesIsThinnedAndTheLastArrivesBeforeTheReply() async throws {
        let seen = try await progress(of: (1...10_000).map { [.double(Double($0) / 10_000), "Step \($0)"] })
        XCTAssertEqual(seen.last, CallProgress(fraction: 1, message: "Step 10000"))
        XCTAssertEqual(seen.map(\.fraction), seen.map(\.fraction).sorted())
        XCTAssertLessThan(seen.count, 1000)
    }

    func testNoteIsBroughtWithinItsBounds() async throws {
        let long = try await progress(of: [[7.0, .string("a" + String(repeating: "é", count: 100_000))]])
        XCTAssertEqual(long, [CallProgress(fraction: 1, message: "a" + String(repeating: "é", count: 127))])
        expect(try await progress(of: [[.double(.nan)]]).map(\.fraction), [0])
    }

    func testNoteArrivesWhileTheHandlerOfAStreamWaits() async throws {
        let first = Promise<CallProgress>()
        let stream = try await app.stream(
            provider, service: testService, method: "count", params: ["count": 0, "then": "wait"],
            onProgress: first.succeed)
        expect(try await first.value, CallProgress(fraction: 0.5, message: "Waiting"))
        withExtendedLifetime(stream) {}
    }
}
