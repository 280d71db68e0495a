import AppKinetics
import KineticsSystem

extension Verb {
    static let serve: Verb = Verb(
        name: "serve", summary: "Provide an app's services with a program that runs once for each request.",
        options: [.actAs], command: .optional("HANDLER"),
        details: """
            HANDLER is the registered one by default. It gets the parameters as JSON on standard input and attachments in
            $APPKINETICS_INBOX. What it prints is the reply, and files that it leaves in $APPKINETICS_OUTBOX are attached.
            A non-zero exit is a service error. The word "ready" is printed once requests are taken.
            """,
        example: "appkinetics serve --as com.example.echo -- cat"
    ) { invocation in
        let registration = try await invocation.app(invocation.arguments.required("--as")).registration
        var command = try invocation.arguments.command.map { Command([try locate($0[0])] + $0.dropFirst()) }
        if command == nil, case .script(let handler, let folder) = registration.program {
            command = Command(handler)
            command?.folder = folder
        }
        if invocation.arguments.command != nil, registration.services.isEmpty {
            throw AppKineticsError(
                .serviceNotFound,
                "\(registration.bundleID) provides no service for the handler to answer.\nAdd one with: appkinetics app register --bundle-id \(registration.bundleID) --provides SERVICE"
            )
        }
        try await invocation.acting(adjusting: { $0.isResident = true }) { app in
            let workFolder = try WorkFolder(home: invocation.home)
            if let command {
                let handler = ScriptHandler(
                    command: command, files: app.files, workFolder: workFolder, loop: invocation.loop)
                try await app.provide(registration.services, handler: handler.handle)
            }
            try? Descriptor.standardOutput.write("ready\n")
            do {
                try await app.waitUntilClosed()
            } catch  where Task.isCancelled {
                // A signal is the usual way to stop, and no failure.
                await app.close(gracePeriod: .seconds(1))
            }
            workFolder.remove()
        }
        return .none
    }
}
