import AppKinetics
import Foundation
import KineticsProtocol
import KineticsSystem
import XCTest

/// A reader that falls behind holds up its own stream, and nothing else.
final class StreamPressureTests: CallingTestCase {
    /// Returns how many items the provider has yielded, once a round of calls has seen that stand still.
    private func awaitStandstill() async throws -> Int64 {
        var last: Int64 = -1
        try await eventually("the provider waits") {
            var counts: Set<Int64> = []
            for _ in 0..<20 { counts.insert(try await app.ask("yielded").params.integer ?? 0) }
            last = counts.max() ?? 0
            return counts.count == 1 && last > 0
        }
        return last
    }

    func testEndlessStreamWaitsForItsReaderWhileCallsGoOn() async throws {
        var items = try await app.count(["size": 64]).makeAsyncIterator()
        let yielded = try await awaitStandstill()
        XCTAssertLessThan(Int(yielded) * 64, 2 * Limits.streamWindowBytes)
        let bulk = Value.bytes(Data(count: 1 << 20))
        expect(try await app.ask("echo", bulk).params, bulk)
        var other = try await app.count(["count": 20_000, "size": 64]).makeAsyncIterator()
        try await other.read(0..<20_000)
        try await items.read(0..<4 * yielded)
        assertPeak(try memory("VmHWM", of: process.pid), isUnder: 64 << 20)
    }

    func testStoppedReaderCostsTheProviderLittleMemory() async throws {
        let command = ["appkinetics", "call", "--as", consumer, "--to", provider, "--stream", testService, "count"]
        let reader = try world.start(command + [#"{"size": 100000}"#])
        _ = try reader.readLine()
        reader.freeze()
        _ = try await awaitStandstill()
        assertPeak(try memory("VmHWM", of: process.pid), isUnder: 64 << 20)
    }

    func testUnreadItemsWithFilesLeaveRoomForOtherReplies() async throws {
        var items = try await app.count(["filesEvery": 1]).makeAsyncIterator()
        expect(try await awaitStandstill(), 1)
        let file = try await app.files.attachment(named: "f", contents: Data([1]))
        expect(try await app.ask("echo", attaching: Array(repeating: file, count: 200)).attachments.count, 200)
        try await items.read(0..<10)
    }

    func testEveryOneOfManyEndlessStreamsGetsItsTurns() async throws {
        let app = try app
        // These are read as fast as they come, for as long as the others take.
        let greedy = (0..<24).map { _ in Task { for try await _ in try await app.count(["size": 8000]) {} } }
        try await withThrowingTaskGroup(of: Void.self) { readers in
            for _ in 0..<24 {
                readers.addTask {
                    var items = try await app.count(["size": 8000]).makeAsyncIterator()
                    try await items.read(0..<100)
                }
            }
            try await readers.waitForAll()
        }
        for task in greedy { task.cancel() }
        for task in greedy { await expectError(.cancelled) { try await task.value } }
    }
}
