import CSQLite
import FoundationEssentials
import KineticsModel

/// One SQLite connection. Values are only ever bound, never spliced into SQL. One thread uses it at a time.
package final class SQLiteConnection {
    package let handle: OpaquePointer
    /// What errors call the database.
    private let name: String

    package init(path: String, vfs: String, name: String, flags: Int32 = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE)
        throws
    {
        var opened: OpaquePointer?
        let result = sqlite3_open_v2(path, &opened, flags | SQLITE_OPEN_EXRESCODE, vfs)
        guard let opened else { throw AppKineticsError(.ioError, "Cannot open \(name): out of memory.") }
        (handle, self.name) = (opened, name)
        try check(result)
    }

    deinit { sqlite3_close_v2(handle) }

    /// Runs any number of statements that take no values.
    package func execute(script: String) throws { try check(sqlite3_exec(handle, script, nil, nil, nil)) }

    /// Runs one statement, and returns its rows.
    @discardableResult
    package func run(_ sql: String, _ values: [Value] = []) throws -> [[Value]] {
        var statement: OpaquePointer?
        try check(sqlite3_prepare_v2(handle, sql, -1, &statement, nil))
        defer { sqlite3_finalize(statement) }
        for (index, value) in zip(Int32(1)..., values) { try check(bind(value, at: index, in: statement)) }
        var rows: [[Value]] = []
        while case let result = sqlite3_step(statement), result != SQLITE_DONE {
            if result != SQLITE_ROW { try check(result) }
            rows.append((0..<sqlite3_column_count(statement)).map { column($0, of: statement) })
        }
        return rows
    }

    package func transaction<Result>(_ body: () throws -> Result) throws -> Result {
        try execute(script: "BEGIN IMMEDIATE")
        do {
            let result = try body()
            try execute(script: "COMMIT")
            return result
        } catch {
            // Some errors have rolled back already.
            if sqlite3_get_autocommit(handle) == 0 { try? execute(script: "ROLLBACK") }
            throw error
        }
    }

    private func bind(_ value: Value, at index: Int32, in statement: OpaquePointer?) throws -> Int32 {
        let copy = unsafeBitCast(-1, to: sqlite3_destructor_type.self)
        switch value {
        case .null: return sqlite3_bind_null(statement, index)
        case .bool(let flag): return sqlite3_bind_int(statement, index, flag ? 1 : 0)
        case .integer(let number): return sqlite3_bind_int64(statement, index, number)
        case .double(let number): return sqlite3_bind_double(statement, index, number)
        case .string(let text):
            return sqlite3_bind_text64(statement, index, text, UInt64(text.utf8.count), copy, UInt8(SQLITE_UTF8))
        case .bytes(let data):
            // A null pointer would bind NULL.
            guard !data.isEmpty else { return sqlite3_bind_zeroblob(statement, index, 0) }
            return data.withUnsafeBytes {
                sqlite3_bind_blob64(statement, index, $0.baseAddress, UInt64($0.count), copy)
            }
        case .array, .dictionary:
            throw AppKineticsError(
                .invalidArgument,
                "Value \(index) is \(value.typeName), which SQL cannot hold. Store it as text or bytes.")
        }
    }

    private func column(_ index: Int32, of statement: OpaquePointer?) -> Value {
        func bytes(at start: UnsafeRawPointer?) -> UnsafeRawBufferPointer {
            UnsafeRawBufferPointer(start: start, count: start == nil ? 0 : Int(sqlite3_column_bytes(statement, index)))
        }
        switch sqlite3_column_type(statement, index) {
        case SQLITE_INTEGER: return .integer(sqlite3_column_int64(statement, index))
        case SQLITE_FLOAT: return .double(sqlite3_column_double(statement, index))
        case SQLITE_TEXT:
            return .string(String(decoding: bytes(at: sqlite3_column_text(statement, index)), as: UTF8.self))
        case SQLITE_BLOB: return .bytes(Data(bytes(at: sqlite3_column_blob(statement, index))))
        default: return .null
        }
    }

    private func check(_ result: Int32) throws {
        guard result != SQLITE_OK else { return }
        let cause = String(cString: sqlite3_errmsg(handle))
        switch result & 0xFF {
        case SQLITE_CORRUPT, SQLITE_NOTADB:
            throw AppKineticsError(.damaged, "Cannot use \(name): \(cause). It was left as it is.")
        case SQLITE_FULL:
            throw AppKineticsError(.ioError, "Cannot write \(name): \(cause). Free some space and try again.")
        default: throw AppKineticsError(.ioError, "Cannot use \(name): \(cause).")
        }
    }
}
