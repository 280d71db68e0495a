import AppKinetics
import KineticsSQLite
import KineticsSystem

/// Commits batches of 20 rows to the table `rows`, and prints each batch's number once it is committed.
///
///     sql-writer PATH COUNT
@main
enum SQLWriter {
    static func main() async throws {
        let database = try await Application.authorize().files.database(at: Environment.arguments[0])
        // With so small a cache, pages reach the files in the middle of a transaction.
        try await database.execute("PRAGMA cache_size = 5; PRAGMA wal_autocheckpoint = 50")
        for _ in 0..<(Int(Environment.arguments[1]) ?? 0) {
            let batch: Value = try await database.transaction { connection in
                let batch = try connection.query("SELECT coalesce(max(batch), 0) + 1 FROM rows")[0][0]
                for _ in 0..<20 { try connection.execute("INSERT INTO rows VALUES (?, randomblob(1500))", [batch]) }
                try connection.execute("UPDATE rows SET body = randomblob(1500) WHERE batch = ? / 2", [batch])
                return batch
            }
            try Descriptor.standardOutput.write("\(batch)\n")
        }
        await database.close()
    }
}
