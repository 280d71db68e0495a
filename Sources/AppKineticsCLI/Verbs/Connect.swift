import AppKinetics
import KineticsBridge
import KineticsSystem

extension Verb {
    static let connect: Verb = Verb(
        name: "connect", summary: "Act for an app over JSON-RPC lines on standard input and output.",
        options: [.actAs, .background],
        details: """
            It speaks the protocol of workers, for a program that starts it. At the end of its input it finishes what was
            asked, and exits.
            """,
        example: #"echo '{"jsonrpc":"2.0","id":1,"method":"files.list"}' | appkinetics connect --as com.example.notes"#
    ) { invocation in
        let input = try Invocation.readableInput()
        if let socket = try await invocation.reachServe(of: invocation.arguments.required(Option.actAs.name)) {
            try await relay(input, to: socket)
            return .none
        }
        try await invocation.acting { app in
            let connection = try open(reading: input, as: app)
            try await run(connection.session, as: app, read: connection.read, printed: connection.printed)
        }
        return .none
    }

    /// `serve` has the session, and hangs up once it has answered the last line.
    private static func relay(_ input: Descriptor, to socket: Descriptor) async throws {
        let read = try Pump(from: input, to: socket)
        let printed = try Pump(from: socket, to: .standardOutput, ending: (ServeSocket.endMark, ServedApp.loss))
        async let reading: Void = {
            defer { socket.endWriting() }
            try await read.finish()
        }()
        try await printed.finish()
        try await reading
    }

    /// The standard streams are shared with others, or are files, so the session gets pipes of its own. Nothing else
    /// may keep their ends, or they would never close.
    private static func open(reading input: Descriptor, as app: Application) throws -> (
        session: RPCSession, read: Pump, printed: Pump
    ) {
        let incoming = try Descriptor.pipe()
        let outgoing = try Descriptor.pipe()
        let session = try RPCSession(
            for: app, reading: incoming.reader, writing: outgoing.writer, isOutsider: true,
            provision: { service, handler in try await app.provide([service], handler: handler) }, log: Console.say)
        return (
            session, try Pump(from: input, to: incoming.writer), try Pump(from: outgoing.reader, to: .standardOutput)
        )
    }

    private static func run(_ session: RPCSession, as app: Application, read: Pump, printed: Pump) async throws {
        let gone = AppKineticsError(.providerExited, "The program that acted for \(app.bundleID) has disconnected.")
        defer { session.end(because: gone) }
        try await withThrowingTaskGroup { tasks in
            tasks.addTask { try await app.waitUntilClosed() }
            tasks.addTask { try await printed.finish() }
            tasks.addTask {
                try await session.finishAtEndOfInput(because: gone)
                try await read.finish()
                session.closeOutput()
                // The command ends once the last line has been printed.
                try await Promise<Void>().value
            }
            defer { tasks.cancelAll() }
            try await tasks.next()
        }
    }
}
