import Foundation
import KineticsContainer
import KineticsCrypto
import KineticsModel
import KineticsSystem
import TestSupport
import XCTest

/// Random operations on the secure store and on a plain folder must succeed alike and leave the same tree.
final class FileSystemPropertyTests: XCTestCase {
    private static let names: [String] = ["a", "b", "c", String(repeating: "é", count: 127)]
    /// Around the ends of a page and of a chunk.
    private static let sizes: [Int] = [0, 1, 100, 4067, 4068, 4069, 8136, 65_536, 70_000, 300_000]

    func testRandomOperationsMatchAPlainFolder() throws {
        for seed in UInt64(1)...4 {
            let plain = try makeScratchFolder()
            let store = try FileStore(folder: makeScratchFolder(), key: ContainerKey(secret: .random()))
            var random = SeededGenerator(state: seed)
            var successes = 0
            for step in 0..<250 {
                let path = Self.path(&random)
                let other = Self.path(&random)
                let offset = Self.size(&random)
                let bytes = Data(randomBytes(Self.size(&random)))
                let kind = Int.random(in: 0..<10, using: &random)
                let expected = try? Self.applyPlain(kind, "\(plain)/\(path)", "\(plain)/\(other)", offset, bytes)
                let actual = try? Self.applySecure(kind, SecurePath(path), SecurePath(other), offset, bytes, in: store)
                XCTAssertEqual(
                    actual, expected, "seed \(seed), step \(step), operation \(kind) on \(path) and \(other)")
                if actual != nil { successes += 1 }
                guard step % 25 == 24 else { continue }
                XCTAssertEqual(
                    try Self.tree(SecurePath(""), in: store), try Self.tree(plain), "seed \(seed), step \(step)")
            }
            XCTAssertGreaterThan(successes, 60)
        }
    }

    func testChangedOrMovedPageIsReportedNotReturned() throws {
        let damages: [(inout [UInt8]) -> Void] = [
            { $0[5000] ^= 1 }, { $0[80] ^= 1 }, { $0.replaceSubrange(4096..<8192, with: $0[8192..<12288]) },
            { $0.removeLast(4096) },
        ]
        for damage in damages {
            let folder = try makeScratchFolder()
            let store = try FileStore(folder: folder, key: ContainerKey(secret: .random()))
            try randomBytes(10_000).withUnsafeBytes(store.open(SecurePath("f"), for: .appending).write)
            let stored =
                "\(folder)/files/" + (try XCTUnwrap(Files.list(folder + "/files").first { !$0.hasPrefix(".") }))
            var bytes = try Files.read(stored, limit: 1 << 20)
            damage(&bytes)
            try Files.replace(stored, with: bytes)
            XCTAssertThrowsError(try store.open(SecurePath("f"), for: .reading).read(upTo: .max)) {
                XCTAssertEqual(($0 as? AppKineticsError)?.code, .damaged)
            }
        }
    }

    private static func path(_ random: inout SeededGenerator) -> String {
        (0..<Int.random(in: 1...2, using: &random)).map { _ in names[Int.random(in: names.indices, using: &random)] }
            .joined(separator: "/")
    }

    private static func size(_ random: inout SeededGenerator) -> Int {
        sizes[Int.random(in: sizes.indices, using: &random)]
    }

    private static func applySecure(
        _ kind: Int, _ path: SecurePath, _ other: SecurePath, _ offset: Int, _ bytes: Data, in store: FileStore
    ) throws -> Data {
        switch kind {
        case 0, 1: try store.write(to: path) { try bytes.withUnsafeBytes($0.write) }
        case 2: try store.makeFolder(path, intermediates: offset.isMultiple(of: 2))
        case 3: try store.remove(path)
        case 4: try store.move(path, to: other)
        case 5: try store.copy(path, to: other)
        case 6: try bytes.withUnsafeBytes(store.open(path, for: .appending).write)
        case 7: try store.open(path, for: .updating).truncate(to: offset)
        default:
            let file = try store.open(path, for: kind == 8 ? .updating : .reading)
            try file.seek(to: offset)
            guard kind == 8 else { return try file.read(upTo: bytes.count) }
            try bytes.withUnsafeBytes(file.write)
        }
        return Data()
    }

    private static func applyPlain(_ kind: Int, _ path: String, _ other: String, _ offset: Int, _ bytes: Data) throws
        -> Data
    {
        let manager = FileManager.default
        switch kind {
        case 0, 1, 6:
            try manager.createDirectory(atPath: Path.parent(of: path), withIntermediateDirectories: true)
            try Files.open(path, O_WRONLY | O_CREAT | (kind == 6 ? O_APPEND : O_TRUNC)).write(Array(bytes))
        case 2:
            guard offset.isMultiple(of: 2) else {
                return try Data(count: Int(systemCall("make") { mkdir(path, 0o700) }))
            }
            try manager.createDirectory(atPath: path, withIntermediateDirectories: true)
        case 3: try manager.removeItem(atPath: path)
        case 4, 5:
            guard !manager.fileExists(atPath: other), !other.hasPrefix(path + "/") else {
                throw CocoaError(.fileWriteFileExists)
            }
            guard try Files.status(Path.parent(of: other))?.isFolder == true else { throw CocoaError(.fileNoSuchFile) }
            if kind == 4 {
                try manager.moveItem(atPath: path, toPath: other)
            } else {
                try manager.copyItem(atPath: path, toPath: other)
            }
        case 7: try systemCall("truncate") { truncate(path, offset) }
        case 8: try bytes.withUnsafeBytes { try Files.open(path, O_RDWR).write($0, at: offset) }
        default:
            return Data(try Files.openRegularFile(path).readToEnd(limit: .max).dropFirst(offset).prefix(bytes.count))
        }
        return Data()
    }

    /// Folders have nil.
    private static func tree(_ path: SecurePath, in store: FileStore) throws -> [String: Data?] {
        try store.list(path).reduce(into: [:]) { tree, item in
            let child = try path.appending(item.name)
            tree[child.description] = .some(item.isFolder ? nil : try store.open(child).data())
            XCTAssertEqual(item.size, tree[child.description]??.count ?? 0)
            if item.isFolder { tree.merge(try Self.tree(child, in: store)) { $1 } }
        }
    }

    private static func tree(_ folder: String) throws -> [String: Data?] {
        try FileManager.default.subpathsOfDirectory(atPath: folder).reduce(into: [:]) { tree, path in
            tree[path] = .some(
                try Files.status("\(folder)/\(path)")?.isFolder == true
                    ? nil : Data(try Files.read("\(folder)/\(path)", limit: .max)))
        }
    }
}
