import Glibc
import KineticsCrypto
import KineticsModel
import KineticsSystem

/// A backup file: "AKBK", a version, flags, a tree of entries, and a SHA-256 of all that.
/// docs/reference/storage.md has the layout.
enum Archive {
    enum Tag: UInt8 { case end, folder, file }

    static let magic: [UInt8] = Array("AKBK".utf8)
    static let version: UInt8 = 1
    static let blockSize: Int = 1 << 20
    /// The greatest depth of folders. It covers the home's own levels and the deepest path that a container allows.
    static let deepest: Int = 140
}

final class ArchiveWriter {
    private let target: Descriptor
    private let digest: RunningDigest
    private var block: [UInt8] = [UInt8](repeating: 0, count: Archive.blockSize)

    init(_ target: Descriptor, isDevelopment: Bool) throws {
        self.target = target
        digest = try RunningDigest()
        try put(Archive.magic + [Archive.version, isDevelopment ? 1 : 0])
    }

    func beginFolder(_ name: String) throws { try put(.folder, name) }

    func endFolder() throws { try put([Archive.Tag.end.rawValue]) }

    func addFile(_ name: String, from source: Descriptor, checkCancellation: () throws -> Void) throws {
        let status = try source.status()
        try addFile(
            name, from: source, bytes: 0..<status.size, modified: status.raw.st_mtim,
            checkCancellation: checkCancellation)
    }

    /// `source` must not change meanwhile.
    func addFile(
        _ name: String, from source: Descriptor, bytes: Range<Int>, modified: timespec,
        checkCancellation: () throws -> Void
    ) throws {
        var remaining = bytes.count
        try put(.file, name)
        try put(
            [remaining, modified.tv_sec, modified.tv_nsec].flatMap {
                withUnsafeBytes(of: Int64($0).bigEndian, Array.init)
            })
        while remaining > 0 {
            try checkCancellation()
            let count = min(remaining, block.count)
            try block.withUnsafeMutableBytes { buffer in
                let part = UnsafeMutableRawBufferPointer(rebasing: buffer[..<count])
                guard try source.read(into: part, at: bytes.upperBound - remaining) == count else {
                    throw AppKineticsError(.ioError, "A file was cut short during the backup. Try again.")
                }
                try digest.add(UnsafeRawBufferPointer(part))
                try target.write(UnsafeRawBufferPointer(part))
            }
            remaining -= count
        }
    }

    func finish() throws {
        try endFolder()
        try target.write(digest.finish())
    }

    private func put(_ tag: Archive.Tag, _ name: String) throws {
        try put([tag.rawValue, UInt8(name.nativeBytes.count)] + name.nativeBytes)
    }

    private func put(_ bytes: [UInt8]) throws {
        try bytes.withUnsafeBytes(digest.add)
        try target.write(bytes)
    }
}

final class ArchiveReader {
    private(set) var isDevelopment: Bool = false
    private let source: Descriptor
    private let digest: RunningDigest

    init(_ source: Descriptor) throws {
        self.source = source
        digest = try RunningDigest()
        guard let head = try? take(6), head.starts(with: Archive.magic) else {
            throw AppKineticsError(
                .invalidArgument,
                "\(source.name) is not an AppKinetics backup. Name a file that appkinetics backup wrote.")
        }
        guard head[4] <= Archive.version else { throw AppKineticsError.newerFormat(source.name, version: Int(head[4])) }
        isDevelopment = head[5] & 1 != 0
    }

    /// Unpacks into `folder`, which must hold only an empty `containers`. The checksum comes last, so if this throws,
    /// nothing that it wrote may be used.
    func extract(into folder: Descriptor, checkCancellation: () throws -> Void) throws {
        try extract(into: folder, depth: 0, checkCancellation: checkCancellation)
        let expected = try digest.finish()
        guard (try? source.readToEnd(limit: expected.count)) == expected else { throw damage }
    }

    /// Reads only as far as the first container, which follows the registry. Use it in place of `extract`.
    func hasContainers() throws -> Bool {
        while try take(1)[0] == Archive.Tag.file.rawValue {
            _ = try takeName()
            let size = try takeFileFields()[0]
            guard size >= 0 else { throw damage }
            try systemCall("read \(source.name)") { lseek(source.number, size, SEEK_CUR) }
        }
        return try takeName() == "containers" && take(1)[0] == Archive.Tag.folder.rawValue
    }

    private func extract(into folder: Descriptor, depth: Int, checkCancellation: () throws -> Void) throws {
        while true {
            guard let tag = Archive.Tag(rawValue: try take(1)[0]), depth <= Archive.deepest else { throw damage }
            if tag == .end {
                try folder.sync()
                return
            }
            let name = try takeName()
            let isExpected = depth == 0 && tag == .folder && name == "containers"
            guard Path.isLegalName(name), try isExpected || Files.status(name, in: folder) == nil else { throw damage }
            if tag == .folder {
                if !isExpected { try Files.makeOneFolder(name, in: folder) }
                try extract(
                    into: Files.openFolder(name, in: folder), depth: depth + 1, checkCancellation: checkCancellation)
                continue
            }
            let numbers = try takeFileFields()
            let file = try Files.open(name, O_WRONLY | O_CREAT | O_EXCL, in: folder, calling: "a restored file")
            for offset in stride(from: 0, to: numbers[0], by: Archive.blockSize) {
                try checkCancellation()
                try file.write(take(min(Archive.blockSize, numbers[0] - offset)))
            }
            futimens(file.number, Array(repeating: timespec(tv_sec: numbers[1], tv_nsec: numbers[2]), count: 2))
            try file.sync()
        }
    }

    private func takeName() throws -> String { String(native: try take(Int(take(1)[0]))) }

    /// A file's size, and the seconds and nanoseconds of its last change.
    private func takeFileFields() throws -> [Int] {
        try (0..<3).map { _ in Int(try take(8).withUnsafeBytes { $0.loadUnaligned(as: Int64.self) }.bigEndian) }
    }

    private func take(_ count: Int) throws -> [UInt8] {
        var bytes = [UInt8](repeating: 0, count: count)
        guard try bytes.withUnsafeMutableBytes({ try source.read(into: $0) }) == count else { throw damage }
        try bytes.withUnsafeBytes(digest.add)
        return bytes
    }

    private var damage: AppKineticsError {
        AppKineticsError(
            .damaged, "The backup \(source.name) is damaged or cut short. Nothing was restored; use another copy.")
    }
}
