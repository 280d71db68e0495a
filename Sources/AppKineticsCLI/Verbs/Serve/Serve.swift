import AppKinetics
import KineticsProtocol
import KineticsSystem

extension Verb {
    static let serve: Verb = Verb(
        name: "serve", summary: "Run a program for each of an app's requests and events.",
        options: [.actAs, .background], command: .optional("HANDLER"),
        details: """
            HANDLER is the registered one by default. It gets the parameters as JSON on standard input and attachments in
            $APPKINETICS_INBOX. What it prints is the reply, and files that it leaves in $APPKINETICS_OUTBOX are attached.
            A non-zero exit is a service error. The word "ready" is printed once requests are taken.
            With APPKINETICS_STREAM=1 each line that it prints is an item. Lines such as "0.4 Converting", written to the
            descriptor in $APPKINETICS_PROGRESS_FD, are progress. For an event of a registered topic it gets
            $APPKINETICS_TOPIC.
            """,
        example: "appkinetics serve --as com.example.echo -- cat"
    ) { invocation in
        let registration = try await invocation.app(invocation.arguments.required("--as")).registration
        var command = try invocation.arguments.command.map { Command([try locate($0[0])] + $0.dropFirst()) }
        if command == nil, case .script(let handler, let folder) = registration.program {
            command = Command(handler)
            command?.folder = folder
        }
        let topics = registration.topics ?? []
        let hasNoWork = registration.services.isEmpty && registration.urlSchemes.isEmpty && topics.isEmpty
        if invocation.arguments.command != nil, hasNoWork {
            throw AppKineticsError(
                .serviceNotFound,
                "\(registration.bundleID) has no service, topic or URL scheme for the handler to answer.\nAdd one with: appkinetics app register --bundle-id \(registration.bundleID) --provides SERVICE"
            )
        }
        let workFolder = try WorkFolder(home: invocation.home)
        defer { workFolder.remove() }
        let slots = HandlerSlots()
        let makeHandler = command.map {
            ScriptHandler.factory(command: $0, workFolder: workFolder, slots: slots, loop: invocation.loop)
        }
        var authorizer = try invocation.authorizer(for: registration.bundleID)
        authorizer.isResident = true
        authorizer.urlHandler = makeHandler
        try await invocation.acting(through: authorizer) { [command] app in
            let reporting = Task(executorPreference: invocation.loop) {
                try await reportFullCallers(of: slots, as: app, on: invocation.loop)
            }
            defer { reporting.cancel() }
            let revision = launchRevision(of: app)
            let events = command.map {
                ScriptSubscriber(
                    command: $0, app: app, slots: slots, loop: invocation.loop, isLaunched: revision != nil)
            }
            do {
                try await events?.subscribe(to: topics)
                try await stayOpen(app, as: registration, launchedAs: revision) {
                    if let makeHandler { try await app.provide(registration.services, handler: makeHandler(app.files)) }
                    try? Descriptor.standardOutput.write("ready\n")
                } finish: {
                    await events?.finish()
                }
            } catch  where Task.isCancelled {
                // A signal is the usual way to stop, and no failure.
                await app.close(gracePeriod: .seconds(1))
            } catch {
                await events?.stop()
                throw error
            }
            await events?.stop()
        }
        return .none
    }

    /// The revision of the registration that the broker launched this process from, or nil if it was started by hand.
    private static func launchRevision(of app: Application) -> Int? {
        guard Environment["APPKINETICS_APP"] == app.bundleID else { return nil }
        return Environment["APPKINETICS_LAUNCHED"].flatMap { Int($0) }
    }

    /// A process that the broker launched ends when it is idle. One that was started by hand stays.
    private static func stayOpen(
        _ app: Application, as registration: AppRegistration, launchedAs revision: Int?,
        start: () async throws -> Void, finish: () async -> Void
    ) async throws {
        if let revision {
            let idleExit = registration.idleExitSeconds.map { Duration.seconds($0) } ?? Limits.scriptIdleExit
            try await app.serveUntilIdle(
                for: idleExit == .zero ? nil : idleExit, launchedAs: revision, start: start, finish: finish)
        } else {
            try await start()
            try await app.waitUntilClosed()
        }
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
