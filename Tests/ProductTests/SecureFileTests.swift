import AppKinetics
import KineticsSystem
import XCTest

/// Several processes of one app at its files, and processes killed while they write.
final class SecureFileTests: ProductTestCase {
    override func setUp() async throws {
        try await super.setUp()
        try world.startBroker()
        try world.addApp(consumer, "--exec", World.program("file-writer"))
    }

    /// Checks what `file-writer` leaves, and returns the numbers in its log.
    static func checkWritersFiles(in app: Application, file: StaticString = #filePath, line: UInt = #line) async throws
        -> [Int]
    {
        let whole = String(decoding: try await app.files.read("state/whole"), as: UTF8.self).fields(separatedBy: "\n")
        XCTAssertEqual([whole.count, Set(whole).count], [10_000, 1], file: file, line: line)
        let log = String(decoding: try await app.files.read("state/log"), as: UTF8.self).fields(separatedBy: "\n")
        return stride(from: 0, to: log.count, by: 500).map { start in
            let record = log[start...].prefix(500)
            XCTAssertEqual([record.count, Set(record).count], [500, 1], file: file, line: line)
            return Int(log[start].dropFirst("PLAINTEXT ".count)) ?? -1
        }
    }

    func testKillLeavesTheOldFileOrTheNewAndNoPlainText() async throws {
        let app = try await world.open(consumer)
        var logged = 0
        for round in 1...12 {
            let writer = try world.start(["file-writer", "1000000"])
            try writer.awaitLine(String(1 + round % 3))
            // Work of varying length moves the kill about within the writer's cycle.
            _ = randomBytes(round * 60_000)
            let confirmed = 1 + round % 3 + (try writer.finish(after: SIGKILL).output.fields(separatedBy: "\n").count)
            for path in try world.files(under: world.home.data) {
                XCTAssertNil(Data(try world.read(path)).range(of: Data("PLAINTEXT".utf8)), path)
            }
            let records = try await Self.checkWritersFiles(in: app).count
            XCTAssertTrue([confirmed, confirmed + 1].contains(records - logged))
            logged = records
        }
        try await app.files.write(Data(), to: "sweeps")
        XCTAssertEqual(try Files.list(world.home.container(of: consumer) + "/staging"), [])
    }

    func testSeveralProcessesWriteAtOnceAndLoseNothing() async throws {
        let writers = try (0..<4).map { _ in try world.start(["file-writer", "25"]) }
        for writer in writers { XCTAssertEqual(try writer.finish().status, .exited(0)) }
        expect(
            try await Self.checkWritersFiles(in: world.open(consumer)).sorted(),
            (1...25).flatMap { Array(repeating: $0, count: 4) })
    }

    func testHandlesStreamsMovesAndCopies() async throws {
        let files = try await world.open(consumer).files
        try await files.write(Data("hello".utf8), to: "a/f")
        let snapshot = try await files.attachment(at: "a/f")
        let handle = try await files.open("a/f", for: .updating)
        try handle.seek(to: 4)
        try await handle.write(Data(" on".utf8))
        expect(try await snapshot.data(), Data("hello".utf8))
        try await files.copy("a", to: "b")
        try await files.write(contentsOf: files.attachment(at: "b/f").blocks, to: "c")
        try await files.move("c", to: "a/f", replacing: true)
        expect(try await files.read("a/f"), Data("hell on".utf8))
        await expectError(.fileExists) { try await files.move("b/f", to: "a/f") }
        let failing = AsyncThrowingStream<Data, any Error> {
            $0.finish(throwing: AppKineticsError(.general, "No more."))
        }
        await expectError(.general) { try await files.write(contentsOf: failing, to: "a/f") }
        expect(try await files.item(at: "a/f")?.size, 7)
    }
}
