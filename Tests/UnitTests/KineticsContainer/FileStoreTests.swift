import KineticsContainer
import KineticsCrypto
import KineticsModel
import KineticsSystem
import XCTest

extension FileStore {
    fileprivate func put(_ bytes: [UInt8], at path: String) throws {
        try write(to: SecurePath(path)) { try bytes.withUnsafeBytes($0.write) }
    }

    fileprivate func contents(_ path: String) throws -> [UInt8] {
        var bytes: [UInt8] = []
        try open(SecurePath(path)).forEachBlock { bytes += $0 }
        return bytes
    }
}

final class FileStoreTests: XCTestCase {
    private let headerSize: Int = 5 + Secret.wrappedSize
    private let sealedChunk: Int = SealedFile.chunkSize + Cipher.tagSize

    func testSizesAroundChunkBoundariesSurvive() throws {
        let (store, _) = try makeStore()
        for size in [0, 1, 65535, 65536, 65537, 4 * 65536, 5 * 65536 + 7] {
            let bytes = randomBytes(size)
            try store.put(bytes, at: "a/b")
            XCTAssertTrue(try store.contents("a/b") == bytes, "\(size) bytes")
            XCTAssertEqual(try store.attributes(of: SecurePath("a/b"))?.size, size)
        }
    }

    func testEveryLegalNameIsKeptByteForByte() throws {
        let (store, _) = try makeStore()
        let names: [[UInt8]] = [
            [UInt8](repeating: 0x61, count: 255), [UInt8](repeating: 0xFF, count: 255), [0x61, 0xE9],
            Array("\u{E9}".utf8), Array("e\u{301}".utf8), Array(".id".utf8),
        ]
        for name in names { try store.put(name, at: String(native: name)) }
        for name in names { XCTAssertEqual(try store.contents(String(native: name)), name) }
        XCTAssertEqual(try Set(store.list(SecurePath("")).map(\.name.nativeBytes)), Set(names))
    }

    func testIllegalPathIsRefused() {
        for path in ["..", "a/../../b", "a\0", String(repeating: "a", count: 256)] {
            assertThrows(.invalidPath, path) { try SecurePath(path) }
        }
    }

    func testDiskShowsNeitherNameNorContents() throws {
        let (store, folder) = try makeStore()
        let text = Array("confidential".utf8)
        try store.put(text, at: "confidential")
        let path = try onlyFile(in: folder)
        XCTAssertFalse(path.contains("confidential"))
        XCTAssertFalse(try Files.read(path, limit: 4096).hex.contains(text.hex))
    }

    func testFlippedBitIsDamage() throws {
        for index in [0, 3, 4, headerSize - 1, headerSize, headerSize + sealedChunk - 1, headerSize + 2 * sealedChunk] {
            try assertDamaged { $0.flippingBit(at: index) }
        }
        try assertDamaged(size: 0) { $0.flippingBit(at: headerSize) }
    }

    func testTruncationIsDamageEvenAtAChunkBoundary() throws {
        for length in [
            0, headerSize, headerSize + Cipher.tagSize, headerSize + sealedChunk, headerSize + 2 * sealedChunk,
        ] {
            try assertDamaged { Array($0[..<length]) }
        }
    }

    func testSwappedChunksAreDamage() throws {
        let second = headerSize + sealedChunk
        let third = headerSize + 2 * sealedChunk
        try assertDamaged { bytes in
            var swapped = bytes
            swapped[headerSize..<second] = bytes[second..<third]
            swapped[second..<third] = bytes[headerSize..<second]
            return swapped
        }
    }

    func testFailedWriteLeavesTheOldFileAndNoLitter() throws {
        let (store, folder) = try makeStore()
        try store.put([1], at: "a")
        assertThrows(.cancelled) {
            try store.write(to: SecurePath("a")) { writer in
                try randomBytes(200_000).withUnsafeBytes(writer.write)
                throw AppKineticsError(.cancelled, "Stopped.")
            }
        }
        assertThrows(.fileExists) { try store.write(to: SecurePath("a"), replacing: false) { _ in } }
        XCTAssertEqual(try store.contents("a"), [1])
        XCTAssertEqual(try Files.list(folder + "/staging"), [])
    }

    func testFileKeptInAnotherContainerOutlivesItsSource() throws {
        let sender = try makeStore().store
        let receiver = try makeStore().store
        let bytes = randomBytes(200_000)
        try sender.put(bytes, at: "a")
        let file = try sender.open(SecurePath("a"))
        try sender.put([1], at: "a")
        try receiver.keep(file, at: SecurePath("inbox/b"))
        try sender.remove(SecurePath("a"))
        XCTAssertTrue(try receiver.contents("inbox/b") == bytes)
    }

    func testConcurrentWritersLoseAndMixNothing() async throws {
        let (store, _) = try makeStore()
        try await withThrowingTaskGroup(of: Void.self) { group in
            for writer: UInt8 in 0..<8 {
                group.addTask {
                    try await Workers.run { _ in
                        try store.put([writer], at: "new/folder/\(writer)")
                        try store.put([UInt8](repeating: writer, count: 70_000), at: "shared")
                        let seen = try store.contents("shared")
                        XCTAssertTrue(seen == [UInt8](repeating: seen.first ?? 0, count: 70_000))
                    }
                }
            }
            try await group.waitForAll()
        }
        for writer: UInt8 in 0..<8 { XCTAssertEqual(try store.contents("new/folder/\(writer)"), [writer]) }
    }

    private func makeStore() throws -> (store: FileStore, folder: String) {
        let folder = try makeScratchFolder()
        return (try FileStore(folder: folder, key: ContainerKey(secret: .random())), folder)
    }

    private func onlyFile(in folder: String) throws -> String {
        try folder + "/files/" + XCTUnwrap(Files.list(folder + "/files").first { !$0.hasPrefix(".") })
    }

    private func assertDamaged(size: Int = 150_000, line: UInt = #line, after change: ([UInt8]) -> [UInt8]) throws {
        let (store, folder) = try makeStore()
        try store.put(randomBytes(size), at: "a")
        let path = try onlyFile(in: folder)
        try Files.replace(path, with: change(Files.read(path, limit: 1 << 20)))
        assertThrows(.damaged, line: line) { try store.contents("a") }
    }
}
