import CSQLite
import FoundationEssentials
import KineticsModel

/// The VFS under an encrypted database, which knows more than SQLite's result codes can say.
package protocol SecureStorage: AnyObject {
    /// Throws once the store has been closed.
    func checkIsOpen() throws
    /// The error that made SQLite return this code, if the VFS raised one.
    func takeFailure(behind code: Int32) -> AppKineticsError?
}

/// One SQLite connection. Values are only ever bound, never spliced into SQL. One thread uses it at a time.
package final class SQLiteConnection {
    private static let cachedStatements: Int = 64

    package let handle: OpaquePointer
    /// What errors call the database.
    private let name: String
    /// Nil for a plain database.
    private let vfs: (any SecureStorage)?
    private var statements: [String: OpaquePointer] = [:]

    package init(path: String, vfs: String, name: String, flags: Int32 = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE)
        throws
    {
        var opened: OpaquePointer?
        let result = sqlite3_open_v2(path, &opened, flags | SQLITE_OPEN_EXRESCODE, vfs)
        guard let opened else { throw AppKineticsError(.ioError, "Cannot open \(name): out of memory.") }
        handle = opened
        self.name = name
        self.vfs = nil
        try check(result)
    }

    package init(owning handle: OpaquePointer, name: String, vfs: any SecureStorage) {
        self.handle = handle
        self.name = name
        self.vfs = vfs
    }

    deinit {
        for statement in statements.values { sqlite3_finalize(statement) }
        sqlite3_close_v2(handle)
    }

    /// SQLite answers from its cache without asking the VFS, so a closed store has to be noticed here too.
    package func checkStoreIsOpen() throws { try vfs?.checkIsOpen() }

    /// For SQL from a program that must not write outside the container, or run code in this process. A URI could name
    /// another VFS, and so could a name that is only known when the statement runs.
    package func keepWithinStorage() {
        sqlite3_set_authorizer(
            handle,
            { _, action, first, _, _, _ in
                let leavesStorage =
                    action == SQLITE_ATTACH && (first == nil || sqlite3_strlike("file:%", first, 0) == 0)
                return leavesStorage ? SQLITE_DENY : SQLITE_OK
            }, nil)
        ak_distrust_sql(handle)
        // The authorizer does not see a function in a column's default, so this one is replaced instead.
        for arguments: Int32 in [1, 2] {
            sqlite3_create_function(
                handle, "fts3_tokenizer", arguments, SQLITE_UTF8, nil,
                { context, _, _ in sqlite3_result_error(context, "fts3_tokenizer is not allowed", -1) }, nil, nil)
        }
    }

    /// Runs any number of statements that take no values.
    package func execute(script: String) throws { try check(sqlite3_exec(handle, script, nil, nil, nil)) }

    /// Runs one statement, or several that take no values, and returns the rows of the last.
    @discardableResult
    package func run(_ sql: String, _ values: [Value] = []) throws -> [[Value]] { try query(sql, values).rows }

    package func query(_ sql: String, _ values: [Value]) throws -> (columns: [String], rows: [[Value]]) {
        try checkStoreIsOpen()
        if let statement = statements[sql] { return try step(statement, values) }
        guard !sql.utf8.contains(0) else {
            throw AppKineticsError(.invalidArgument, "SQL cannot hold a NUL. Pass such text as a value.")
        }
        var result: (columns: [String], rows: [[Value]]) = ([], [])
        var rest = sql
        var isFirst = true
        while let statement = try prepareFirst(of: &rest) {
            // A pragma may do its work while it is prepared, so it is prepared each time.
            let isCached = isFirst && rest.isEmpty && sqlite3_strlike("%pragma%", sql, 0) != 0
            defer { if !isCached { sqlite3_finalize(statement) } }
            if isCached {
                if statements.count == Self.cachedStatements { sqlite3_finalize(statements.popFirst()?.value) }
                statements[sql] = statement
            } else if !values.isEmpty, let second = try prepareFirst(of: &rest) {
                sqlite3_finalize(second)
                throw AppKineticsError(.invalidArgument, "Values go with one statement. Run the statements one by one.")
            }
            result = try step(statement, values)
            isFirst = false
        }
        return result
    }

    /// Copies the whole database, as of one moment.
    package func copy(to target: SQLiteConnection) throws {
        guard let backup = sqlite3_backup_init(target.handle, "main", handle, "main") else {
            try target.check(sqlite3_extended_errcode(target.handle))
            return
        }
        let result = sqlite3_backup_step(backup, -1)
        sqlite3_backup_finish(backup)
        if result != SQLITE_DONE { throw failure(result, cause: String(cString: sqlite3_errstr(result))) }
    }

    package var isInTransaction: Bool { sqlite3_get_autocommit(handle) == 0 }

    package func transaction<Result>(_ body: () throws -> Result) throws -> Result {
        try run("BEGIN IMMEDIATE")
        do {
            let result = try body()
            try run("COMMIT")
            return result
        } catch {
            // After some errors SQLite has rolled back already, and a second rollback would fail.
            if isInTransaction { try? execute(script: "ROLLBACK") }
            throw error
        }
    }

    /// Takes the first statement off `sql`. Nil where only comments are left.
    private func prepareFirst(of sql: inout String) throws -> OpaquePointer? {
        var statement: OpaquePointer?
        sql = try sql.withCString { start in
            var tail: UnsafePointer<CChar>?
            try check(sqlite3_prepare_v2(handle, start, -1, &statement, &tail), isPreparing: true)
            return String((tail.map { String(cString: $0) } ?? "").drop(while: \.isWhitespace))
        }
        return statement
    }

    private func step(_ statement: OpaquePointer, _ values: [Value]) throws -> (columns: [String], rows: [[Value]]) {
        let wanted = Int(sqlite3_bind_parameter_count(statement))
        guard wanted == values.count else {
            throw AppKineticsError(
                .invalidArgument,
                "The statement takes \(wanted) value\(wanted == 1 ? "" : "s"), and got \(values.count).")
        }
        defer {
            sqlite3_reset(statement)
            sqlite3_clear_bindings(statement)
        }
        for (index, value) in zip(Int32(1)..., values) { try check(bind(value, at: index, in: statement)) }
        var rows: [[Value]] = []
        while true {
            let result = sqlite3_step(statement)
            if result == SQLITE_DONE { break }
            if result != SQLITE_ROW { try check(result) }
            rows.append((0..<sqlite3_column_count(statement)).map { column($0, of: statement) })
        }
        guard let width = rows.first?.count else { return ([], []) }
        return ((0..<Int32(width)).map { sqlite3_column_name(statement, $0).map { String(cString: $0) } ?? "" }, rows)
    }

    private func bind(_ value: Value, at index: Int32, in statement: OpaquePointer?) throws -> Int32 {
        // This is SQLITE_TRANSIENT, a macro that Swift does not import. It has SQLite copy the bytes.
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

    private func check(_ result: Int32, isPreparing: Bool = false) throws {
        guard result != SQLITE_OK else { return }
        let message = String(cString: sqlite3_errmsg(handle))
        // An encrypted database's data must stay out of errors. A syntax error quotes the SQL and a function may quote
        // its argument, so only messages that name nothing but the schema are passed on.
        let isFreeOfData =
            isPreparing
            ? !message.contains { "\"'".contains($0) }
            : result & 0xFF == SQLITE_CONSTRAINT || message.hasPrefix("no such table")
        if vfs == nil || isFreeOfData { throw failure(result, cause: message) }
        let offset = sqlite3_error_offset(handle)
        throw failure(
            result,
            cause: String(cString: sqlite3_errstr(result)) + (offset < 0 ? "" : " at byte \(offset) of the statement"))
    }

    private func failure(_ result: Int32, cause: String) -> AppKineticsError {
        if let known = vfs?.takeFailure(behind: result) { return known }
        let code: AppKineticsError.Code = vfs == nil ? .ioError : .sqlError
        let sentence = cause.hasSuffix(".") ? cause : cause + "."
        switch result & 0xFF {
        case SQLITE_CORRUPT, SQLITE_NOTADB:
            return AppKineticsError(.damaged, "Cannot use \(name): \(cause). It was left as it is.")
        case SQLITE_FULL:
            return AppKineticsError(.ioError, "Cannot write \(name): \(cause). Free some space and try again.")
        case SQLITE_CONSTRAINT, SQLITE_ERROR, SQLITE_MISMATCH, SQLITE_RANGE, SQLITE_TOOBIG:
            return AppKineticsError(code, "SQLite refused a statement on \(name): \(sentence)")
        case SQLITE_BUSY:
            return AppKineticsError(
                code, "Another connection is using \(name): \(sentence) Try again when its transaction has ended.")
        default:
            return AppKineticsError(code, "Cannot use \(name): \(sentence)")
        }
    }
}
