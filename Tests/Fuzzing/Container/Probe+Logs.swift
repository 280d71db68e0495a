import KineticsContainer
import KineticsCrypto
import KineticsModel
import KineticsSystem

extension Probe {
    /// Inputs are edits to the WAL of a database whose writer has crashed after three commits.
    static func logs(in folder: String) throws -> [Probe] {
        let key = ContainerKey(secret: Secret(Array(1...32)))
        let path = try SecurePath("db")
        try Files.makeFolder(folder + "/writer")
        let store = try FileStore(folder: folder + "/writer", key: key)
        let writer = try store.openDatabase(path)
        try writer.run("PRAGMA journal_mode = WAL; CREATE TABLE t (n); PRAGMA wal_checkpoint(TRUNCATE)")
        for number in 1...3 { try writer.run("INSERT INTO t VALUES (\(number))") }
        let names = try Files.list(folder + "/writer/files")
        let files = try names.map { (name: $0, bytes: try Files.read("\(folder)/writer/files/\($0)", limit: .max)) }
        let log = files.max { $0.bytes.count < $1.bytes.count }?.name
        withExtendedLifetime((store, writer)) {}

        let crashed = folder + "/crashed"
        try Files.makeFolder(crashed + "/files")
        let reader = try FileStore(folder: crashed, key: key)
        let probe = Probe(name: "WAL", seeds: Edit.harmless) { script in
            var isSound = true
            for (name, bytes) in files {
                let edited = name == log ? Edit.apply(script, to: bytes) : bytes
                if edited != bytes { isSound = false }
                try Files.replace("\(crashed)/files/\(name)", with: edited)
            }
            let rows = try unlessRefused { try reader.openDatabase(path).run("SELECT n FROM t") }
            let all: [[Value]] = [[1], [2], [3]]
            try demand(!isSound || rows == all, "a sound WAL gives every commit")
            try demand(all.starts(with: rows ?? []), "a changed WAL gives the first commits, or is refused")
            return rows == all
        }
        return [probe]
    }
}
