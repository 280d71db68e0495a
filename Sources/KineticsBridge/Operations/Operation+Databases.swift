import AppKinetics
import KineticsCatalog

extension Operation {
    static let databases: [Operation] = [
        Operation("sql.open", ["path"]) { input in
            let path = try input.fields.text("path")
            try input.handles.checkRoom()
            return { [files = input.app.files, handles = input.handles] in
                let database = try await files.database(at: path)
                try await database.withConnection { $0.base.keepWithinStorage() }
                return ["handle": handles.add(database)]
            }
        },
        Operation("sql.execute", ["handle", "sql", "values", "inTransaction"], flow: .inward, use: .change) { input in
            let database = try database(in: input)
            let statement = try Statement(input.fields)
            return doing { try await database.withConnection(statement.execute) }
        },
        Operation("sql.query", ["handle", "sql", "values", "inTransaction"], flow: .both, use: .read) { input in
            let database = try database(in: input)
            let statement = try Statement(input.fields)
            return { try await database.withConnection(statement.query) }
        },
        Operation("sql.transaction", ["handle", "statements"], flow: .both, use: .change) { input in
            let database = try database(in: input)
            let statements = try input.fields.objects("statements", known: ["sql", "values"]).map(Statement.init)
            return {
                .array(
                    try await database.transaction { connection in try statements.map { try $0.query(on: connection) } }
                )
            }
        },
    ]

    private struct Statement: Sendable {
        let sql: String
        let values: [Value]
        let needsTransaction: Bool

        init(_ fields: Fields) throws {
            sql = try fields.text("sql")
            values = try fields.array("values") ?? []
            needsTransaction = try fields.bool("inTransaction") ?? false
        }

        @Sendable
        func execute(on connection: SecureDatabase.Connection) throws {
            try checkTransaction(of: connection)
            try connection.execute(sql, values)
        }

        @Sendable
        func query(on connection: SecureDatabase.Connection) throws -> Value {
            try checkTransaction(of: connection)
            let result = try connection.base.query(sql, values)
            return ["columns": .array(result.columns.map(Value.string)), "rows": .array(result.rows.map(Value.array))]
        }

        /// After some failures SQLite rolls back by itself, and would then commit each later statement alone.
        private func checkTransaction(of connection: SecureDatabase.Connection) throws {
            guard needsTransaction, !connection.base.isInTransaction else { return }
            throw AppKineticsError(
                .sqlError, "The transaction has ended, as after a failure that rolls it back. Begin it again.")
        }
    }

    private static func database(in input: Input) throws -> SecureDatabase {
        try input.handles.find(SecureDatabase.self, called: "a database", in: input.fields)
    }
}
