import AppKinetics
import AppKineticsTesting
import Foundation
import KineticsContainer
import KineticsSQLite
import KineticsSystem

/// Secure SQL against plain SQLite, and secure file reads against OpenSSL. Figures are medians of interleaved rounds.
@main
enum StorageBenchmark {
    static let rowCount: Int = 20_000
    static let fileMebibytes: Int = 256

    static func main() async throws {
        try await TestBroker.run { broker in
            let files = try await broker.app("com.example.bench").files
            print("| Case | Secure | Baseline | Ratio | Target |\n|---|---|---|---|---|")
            for mode in ["DELETE", "WAL"] { try compareSQL(mode: mode, store: files.store, plainFolder: broker.home) }
            try await compareReads(files)
        }
    }

    static func compareSQL(mode: String, store: FileStore, plainFolder: String) throws {
        var secure: [[Double]] = []
        var plain: [[Double]] = []
        for round in 0..<21 {
            let name = "\(mode)-\(round).db"
            secure.append(try measureSQL(mode: mode) { try store.openDatabase(SecurePath(name)) })
            plain.append(
                try measureSQL(mode: mode) {
                    try SQLiteConnection(
                        path: "\(plainFolder)/\(name)", vfs: "unix", name: name,
                        flags: FileStore.databaseFlags(creating: true))
                })
        }
        for (index, label) in ["20,000 inserts", "Their scan"].enumerated() {
            report(
                "\(label), \(mode)", secure.map { $0[index] * 1000 }, plain.map { $0[index] * 1000 }, "ms",
                "at most 1.5")
        }
    }

    /// The seconds that the inserts take with their commit, and those of a scan on a fresh connection.
    static func measureSQL(mode: String, open: () throws -> SQLiteConnection) throws -> [Double] {
        func insert(_ connection: SecureDatabase.Connection) throws -> Double {
            try connection.execute(
                "PRAGMA journal_mode = \(mode); CREATE TABLE rows (id INTEGER PRIMARY KEY, body BLOB)")
            let values = [Value.bytes(Data(randomBytes(100)))]
            let start = ContinuousClock.now
            try connection.base.transaction {
                for _ in 0..<rowCount { try connection.execute("INSERT INTO rows (body) VALUES (?)", values) }
            }
            return seconds(since: start)
        }
        let inserts = try insert(SecureDatabase.Connection(open()))
        let reader = SecureDatabase.Connection(try open())
        let start = ContinuousClock.now
        let rows = try reader.query("SELECT id, body FROM rows")
        let scan = seconds(since: start)
        withExtendedLifetime(reader) { precondition(rows.count == rowCount) }
        return [inserts, scan]
    }

    static func compareReads(_ files: SecureFiles) async throws {
        let block = randomBytes(1 << 20)
        try files.store.write(to: SecurePath("large")) {
            for _ in 0..<fileMebibytes { try block.withUnsafeBytes($0.write) }
        }
        var secure: [Double] = []
        var cipher: [Double] = []
        for _ in 0..<5 {
            let attachment = try await files.attachment(at: "large")
            let start = ContinuousClock.now
            var count = 0
            for try await block in attachment.blocks { count += block.count }
            secure.append(Double(count) / seconds(since: start) / 1e6)
            cipher.append(try cipherSpeed() / 1e6)
        }
        report("Reading 256 MiB", secure, cipher, "MB/s", "at least 0.6")
    }

    /// Bytes a second.
    static func cipherSpeed() throws -> Double {
        var command = Command(
            [Path.program(named: "openssl") ?? "openssl"]
                + "speed -mr -seconds 1 -evp aes-256-gcm -bytes 65536".fields(separatedBy: " "),
            environment: Environment.all)
        let output = try Descriptor.inMemory()
        command.output = output
        command.errors = try .inMemory()
        let child = try command.start()
        var exit = pollfd(fd: child.handle.number, events: Int16(POLLIN), revents: 0)
        try systemCall("wait for openssl") { poll(&exit, 1, -1) }
        _ = child.reap()
        let lines = String(decoding: try Files.read(output.shortPath, limit: 1 << 16), as: UTF8.self).fields(
            separatedBy: "\n")
        guard
            let speed = lines.first(where: { $0.hasPrefix("+F:") })?.fields(separatedBy: ":").last.flatMap({
                Double($0)
            })
        else { throw AppKineticsError(.general, "openssl speed printed no figure.") }
        return speed
    }

    static func seconds(since start: ContinuousClock.Instant) -> Double { (ContinuousClock.now - start) / .seconds(1) }

    static func report(_ label: String, _ secure: [Double], _ baseline: [Double], _ unit: String, _ target: String) {
        let ours = secure.sorted()[secure.count / 2]
        let theirs = baseline.sorted()[baseline.count / 2]
        let figures = String(format: "%.1f \(unit) | %.1f \(unit) | %.2f", ours, theirs, ours / theirs)
        print("| \(label) | \(figures) | \(target) |")
    }
}
