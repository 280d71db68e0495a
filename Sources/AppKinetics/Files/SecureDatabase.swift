import KineticsContainer
import KineticsSQLite
import KineticsSystem

/// An SQLite database in an app's container. Its pages, journals and temporary files are all encrypted.
///
/// ```swift
/// let notes = try await app.files.database(at: "notes.db")
/// try await notes.execute("CREATE TABLE IF NOT EXISTS notes (title TEXT)")
/// try await notes.transaction { connection in
///     for title in ["Plan", "Ship"] { try connection.execute("INSERT INTO notes VALUES (?)", [.string(title)]) }
/// }
/// for row in try await notes.query("SELECT title FROM notes") { print(row["title"]?.string ?? "") }
/// ```
///
/// This is one connection, and its calls take turns. Any number of connections and processes may share a database.
public final class SecureDatabase: Sendable {
    /// One row of a result.
    public struct Row: Hashable, Sendable {
        /// The names of the columns.
        public let columns: [String]
        /// The values, in the order of the columns.
        public let values: [Value]

        /// The value in a column, counted from zero. The column must exist.
        public subscript(index: Int) -> Value { values[index] }

        /// The value in the first column of that name, or nil where there is none.
        public subscript(column: String) -> Value? { columns.firstIndex(of: column).map { values[$0] } }
    }

    /// The database within a transaction. Its calls block, and it must not be kept.
    public struct Connection {
        package let base: SQLiteConnection

        package init(_ base: SQLiteConnection) { self.base = base }

        /// Runs a statement with a value for each `?`, or several statements that take none.
        public func execute(_ sql: String, _ values: [Value] = []) throws { try base.run(sql, values) }

        /// Runs a statement and returns its rows.
        public func query(_ sql: String, _ values: [Value] = []) throws -> [Row] {
            let (columns, rows) = try base.query(sql, values)
            return rows.map { Row(columns: columns, values: $0) }
        }
    }

    private let connection: Guarded<SQLiteConnection?>
    /// Calls wait here and not on a worker, or those of one database could take all the workers of the process.
    private let turnstile: Turnstile = Turnstile()

    init(_ connection: SQLiteConnection) { self.connection = Guarded(connection) }

    /// Runs a statement with a value for each `?`, or several statements that take none.
    public func execute(_ sql: String, _ values: [Value] = []) async throws {
        try await using { base, _ in try Connection(base).execute(sql, values) }
    }

    /// Runs a statement and returns its rows.
    public func query(_ sql: String, _ values: [Value] = []) async throws -> [Row] {
        try await using { base, _ in try Connection(base).query(sql, values) }
    }

    /// Runs `body` on a worker thread and commits. If it throws, or the task is cancelled meanwhile, nothing is kept.
    public func transaction<Result: Sendable>(_ body: @escaping @Sendable (Connection) throws -> Result) async throws
        -> Result
    {
        try await using { base, checkCancellation in
            try base.transaction {
                let result = try body(Connection(base))
                try checkCancellation()
                return result
            }
        }
    }

    /// Runs `body` on a worker thread, in no transaction of its own.
    package func withConnection<Result: Sendable>(_ body: @escaping @Sendable (Connection) throws -> Result)
        async throws -> Result
    {
        try await using { base, _ in try body(Connection(base)) }
    }

    /// Lends the `sqlite3` handle to `body`, on a worker thread. Do not close it, or use it after `body` returns.
    public func withHandle<Result: Sendable>(_ body: @escaping @Sendable (_ handle: OpaquePointer) throws -> Result)
        async throws -> Result
    {
        try await using { base, _ in try body(base.handle) }
    }

    /// Closes the connection once the calls that came before have ended.
    public func close() async {
        // A task of its own, so that a cancelled caller still closes it.
        await Task { _ = try? await inTurn { _ in self.connection.withLock { $0 = nil } } }.value
    }

    private func inTurn<Result: Sendable>(
        _ work: @escaping @Sendable (_ checkCancellation: () throws -> Void) throws -> Result
    ) async throws -> Result {
        try await turnstile.pass { try await Workers.run(work) }
    }

    private func using<Result: Sendable>(
        _ work: @escaping @Sendable (SQLiteConnection, _ checkCancellation: () throws -> Void) throws -> Result
    ) async throws -> Result {
        try await inTurn { checkCancellation in
            try self.connection.withLock { base in
                guard let base else {
                    throw AppKineticsError(.invalidArgument, "The database has been closed. Open it again.")
                }
                try checkCancellation()
                try base.checkStoreIsOpen()
                return try work(base, checkCancellation)
            }
        }
    }
}

extension SecureFiles {
    /// Opens a database, making it and its folders if need be.
    public func database(at path: String) async throws -> SecureDatabase {
        let parsed = try SecurePath(path)
        return try await Workers.run { _ in SecureDatabase(try store.openDatabase(parsed)) }
    }
}
