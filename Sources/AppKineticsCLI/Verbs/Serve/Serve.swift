import AppKinetics
import KineticsCatalog
import KineticsContainer
import KineticsProtocol
import KineticsSandbox
import KineticsSystem

extension Verb {
    static let serve: Verb = Verb(
        name: "serve", summary: "Run a program for each of an app's requests and events.",
        options: [.actAs, .background, .worker], command: .optional("HANDLER"),
        details: """
            HANDLER is the registered one by default. It gets the parameters as JSON on standard input and attachments in
            $APPKINETICS_INBOX. What it prints is the reply, and files that it leaves in $APPKINETICS_OUTBOX are attached.
            A non-zero exit is a service error. The word "ready" is printed once requests are taken.
            With APPKINETICS_STREAM=1 each line that it prints is an item. Lines such as "0.4 Converting", written to the
            descriptor in $APPKINETICS_PROGRESS_FD, are progress. For an event of a registered topic it gets
            $APPKINETICS_TOPIC. A worker runs once instead, and speaks JSON-RPC lines.
            """,
        example: "appkinetics serve --as com.example.echo -- cat"
    ) { invocation in
        let summary = try await invocation.app(invocation.arguments.required("--as"))
        let registration = summary.registration
        var command = try invocation.arguments.command.map { Command([try locate($0[0])] + $0.dropFirst()) }
        if command == nil, case .script(let handler, let folder) = registration.program {
            command = Command(handler)
            command?.folder = folder
        }
        let topics = registration.topics ?? []
        let hasNoWork = registration.services.isEmpty && registration.urlSchemes.isEmpty && topics.isEmpty
        if invocation.arguments.command != nil, hasNoWork, !invocation.arguments.has(Option.worker.name) {
            throw AppKineticsError(
                .serviceNotFound,
                "\(registration.bundleID) has no service, topic or URL scheme for the handler to answer.\nAdd one with: appkinetics app register --bundle-id \(registration.bundleID) --provides SERVICE"
            )
        }
        if !topics.isEmpty, !summary.pids.isEmpty, Environment["APPKINETICS_LAUNCHED"] == nil {
            Console.say(
                "Warning: \(registration.bundleID) runs already, as process \(summary.pids.cell). Each process that serves it handles every event."
            )
        }
        if let program = Path.sibling(named: "appkinetics") {
            command?.environment["PATH"] = LaunchEnvironment.searchPath(finding: program)
        }
        var authorizer = try invocation.authorizer(for: registration.bundleID)
        authorizer.isResident = true
        authorizer.exitsWhenRetired = false
        let isRegisteredWorker = invocation.arguments.command == nil && registration.isWorker == true
        let socket = try ServeSocket(for: registration.bundleID, invocation)
        defer { socket.remove() }
        command = command.map(socket.announced)
        let sandbox = try await invocation.reportingLaunchFailure(of: registration.bundleID) {
            try await bubblewrap(for: command, of: registration, reaching: socket, invocation)
        }
        if let command, isRegisteredWorker || invocation.arguments.has(Option.worker.name) {
            try await serve(worker: command, in: sandbox, as: registration, through: authorizer, socket, invocation)
        } else {
            try await serve(handler: command, in: sandbox, as: registration, through: authorizer, socket, invocation)
        }
        return .none
    }

    /// This process stays outside with the keys. The command gets only the socket by which it reaches this one.
    private static func bubblewrap(
        for command: Command?, of registration: AppRegistration, reaching socket: ServeSocket, _ invocation: Invocation
    ) async throws -> Bubblewrap? {
        guard let command, registration.sandbox != nil else { return nil }
        let code = AppCode(words: command.words, in: try Path.resolved(command.folder ?? "."))
        var sandbox = try await invocation.bubblewrap(for: registration, running: code)
        sandbox?.layout.add(socket.folder, as: Layout.Mount.readable)
        return sandbox
    }

    private static func serve(
        worker command: Command, in sandbox: Bubblewrap?, as registration: AppRegistration,
        through authorizer: Authorizer,
        _ socket: ServeSocket, _ invocation: Invocation
    ) async throws {
        // A URL may be why the app was launched, and then it comes before there is a worker.
        let made = Promise<Worker>()
        let awaited = Task(executorPreference: invocation.loop) { try await made.value }
        defer { awaited.cancel() }
        var authorizer = authorizer
        authorizer.urlHandler = { _ in
            { request in try await awaited.value.handle(request) }
        }
        try await invocation.acting(through: authorizer) { app in
            try await checkIsCurrent(registration, invocation)
            let worker = Worker(
                command: command, sandbox: sandbox, isRegistered: isWorker(command, of: registration), app: app,
                loop: invocation.loop)
            made.succeed(worker)
            let commands = socket.startAccepting(for: app)
            defer { commands.cancel() }
            let topics = RegisteredTopics(of: app, loop: invocation.loop, handle: worker.handle)
            do {
                try await invocation.reportingLaunchFailure(of: app.bundleID, worker.start)
                try await stayOpen(app, as: registration, handler: worker.handle, topics: topics, idleExit: .zero)
            } catch {
                await worker.stop()
                throw error
            }
            await worker.stop()
        }
    }

    /// A launched process makes way for any newer registration by itself.
    private static func checkIsCurrent(_ registration: AppRegistration, _ invocation: Invocation) async throws {
        guard LaunchedProgram(of: registration.bundleID) == nil else { return }
        try await invocation.checkSandbox(of: registration.bundleID, isStill: registration.sandbox)
    }

    private static func isWorker(_ command: Command, of registration: AppRegistration) -> Bool {
        guard registration.isWorker == true, case .script(let words, let folder) = registration.program else {
            return false
        }
        // The same words in another folder may name another script.
        return words == command.words && (try? Path.resolved(command.folder ?? ".")) == (try? Path.resolved(folder))
    }

    /// Without a handler, the app is only there to act as a delegate or helper.
    private static func serve(
        handler command: Command?, in sandbox: Bubblewrap?, as registration: AppRegistration,
        through authorizer: Authorizer,
        _ socket: ServeSocket, _ invocation: Invocation
    ) async throws {
        let loop = invocation.loop
        let workFolder = try WorkFolder(home: invocation.home)
        defer { workFolder.remove() }
        let slots = HandlerSlots()
        let log = AppLog(of: registration.bundleID, in: try invocation.home.volatileFolder())
        let makeHandler = command.map {
            ScriptHandler.factory(
                command: $0, sandbox: sandbox, workFolder: workFolder, slots: slots, log: log, loop: loop)
        }
        var authorizer = authorizer
        authorizer.urlHandler = makeHandler
        try await invocation.acting(through: authorizer) { app in
            try await checkIsCurrent(registration, invocation)
            let reporting = Task(executorPreference: loop) { try await reportFullCallers(of: slots, as: app, on: loop) }
            defer { reporting.cancel() }
            let commands = socket.startAccepting(for: app)
            defer { commands.cancel() }
            let isLaunched = LaunchedProgram(of: app.bundleID) != nil
            let topics = command.map { command in
                let subscriber = ScriptSubscriber(
                    command: command, sandbox: sandbox, app: app, slots: slots, log: log, loop: loop,
                    isLaunched: isLaunched)
                return RegisteredTopics(of: app, loop: loop, handle: subscriber.handle)
            }
            try await stayOpen(
                app, as: registration, handler: makeHandler?(app.files), topics: topics, idleExit: Limits.scriptIdleExit
            )
        }
    }

    /// A process that the broker launched ends when it is idle, which zero for `idleExit` rules out unless the
    /// registration says otherwise. One that was started by hand stays until it is asked to stop.
    private static func stayOpen(
        _ app: Application, as registration: AppRegistration, handler: RequestHandler?, topics: RegisteredTopics?,
        idleExit: Duration
    ) async throws {
        func start() async throws {
            if let handler { try await app.provide(registration.services, handler: handler) }
            if LaunchedProgram(of: app.bundleID) == nil { try? Descriptor.standardOutput.write("ready\n") }
        }
        do {
            try await topics?.subscribe(to: registration.topics ?? [])
            let launch = LaunchedProgram(of: app.bundleID)
            let limit = registration.idleExitSeconds.map { Duration.seconds($0) } ?? idleExit
            try await app.serveUntilRetired(
                from: launch, idleLimit: launch == nil || limit == .zero ? nil : limit, start: start
            ) {
                await topics?.finish()
            }
        } catch  where Task.isCancelled {
            // A signal is the usual way to stop, and no failure.
            await app.close(gracePeriod: .seconds(1))
        } catch {
            await topics?.stop()
            throw error
        }
        await topics?.stop()
    }

    private static func reportFullCallers(of slots: HandlerSlots, as app: Application, on loop: EventLoop) async throws
    {
        var reported: [String] = []
        for await callers in slots.fullCallers where callers != reported {
            reported = callers
            // If the broker is away, the next attachment tells it.
            try? await app.announce(fullCallers: callers)
            // A busy caller's share fills and frees with every request, and the broker need not hear of each.
            try await loop.sleep(for: .milliseconds(250))
        }
    }
}
