import FoundationEssentials
import Glibc
import KineticsContainer
import KineticsCrypto
import KineticsModel
import KineticsSQLite
import KineticsSystem

extension Probe {
    /// Inputs are edits to a stored file of each layout, or to a stored name.
    static func secureFiles(in folder: String) throws -> [Probe] {
        func contents(_ count: Int) -> [UInt8] { (0..<count).map { UInt8($0 % 251) } }
        func sealed(_ count: Int) throws -> StoredFile {
            try StoredFile(in: "\(folder)/sealed-\(count)") { store, path in
                try store.write(to: path) { try contents(count).withUnsafeBytes($0.write) }
            }
        }
        let paged = try StoredFile(in: folder + "/paged") { store, path in
            try contents(10_000).withUnsafeBytes(store.open(path, for: .appending).write)
        }
        let database = try StoredFile(in: folder + "/database") { store, path in
            try store.openDatabase(path).execute(script: "CREATE TABLE a (b); CREATE TABLE c (d)")
        }
        return try [
            sealed(0).probe("empty file"), sealed(40).probe("short file"),
            sealed(2 * SealedFile.chunkSize + 40).probe("long file", units: (65, SealedFile.chunkSize + 16)),
            paged.probe("paged file", units: (4096, 512)), database.probe("database", units: (4096, 4124)),
            sealed(1).nameProbe(),
        ]
    }
}

/// A store with one file.
private struct StoredFile {
    private let store: FileStore
    private let path: SecurePath
    private let root: String
    private let storedName: String

    init(in folder: String, write: (FileStore, SecurePath) throws -> Void) throws {
        try Files.makeFolder(folder)
        store = try FileStore(folder: folder, key: ContainerKey(secret: Secret(Array(1...32))))
        path = try SecurePath("note")
        root = folder + "/files"
        try write(store, path)
        storedName = try Files.list(root).filter { !$0.hasPrefix(".") }.joined()
    }

    /// `units` places the chunks or pages, so that seeds can move whole ones.
    func probe(_ name: String, units: (start: Int, size: Int)? = nil) throws -> Probe {
        let file = try Files.open("\(root)/\(storedName)", O_RDWR)
        let sound = try file.readToEnd(limit: 1 << 20)
        let plain = try store.open(path, for: .reading).read(upTo: .max)
        let swap = units.map { Edit.swap.spelled(at: $0.start, $0.size, other: $0.start + $0.size) } ?? []
        return Probe(name: name, seeds: Edit.harmless + [swap + swap]) { script in
            let bytes = Edit.apply(script, to: sound)
            try systemCall("resize a file") { ftruncate(file.number, bytes.count) }
            try bytes.withUnsafeBytes { try file.write($0, at: 0) }
            // A part may be sound where the whole is not.
            if let part = try unlessRefused({ try read(from: plain.count / 3, count: 5000) }) {
                try demand(part == plain.dropFirst(plain.count / 3).prefix(5000), "a part is the original")
            }
            let whole = try unlessRefused { try read(from: 0, count: .max) }
            try demand(whole == plain || (whole == nil && bytes != sound), "a file is the original or is refused")
            return whole != nil
        }
    }

    func nameProbe() -> Probe {
        Probe(name: "name", seeds: Edit.harmless) { script in
            let edited = String(native: Edit.apply(script, to: storedName.nativeBytes))
            // Listings pass over hidden entries.
            guard Path.isLegalName(edited), edited.utf8.first != UInt8(ascii: ".") else { return false }
            try Files.rename("\(root)/\(storedName)", to: "\(root)/\(edited)")
            var strays: [String] = []
            let names = try unlessRefused { try store.list(SecurePath("")) { strays.append($0) }.map(\.name) }
            try Files.rename("\(root)/\(edited)", to: "\(root)/\(storedName)")
            try demand(
                names == nil || names == path.names || (names == [] && strays.map(Path.name) == [edited]),
                "a name is the original, is refused, or is reported as a stray")
            return names == path.names
        }
    }

    private func read(from offset: Int, count: Int) throws -> Data {
        let file = try store.open(path, for: .reading)
        try file.seek(to: offset)
        return try file.read(upTo: count)
    }
}
