import AppKinetics
import Glibc
import KineticsSystem

/// An app for the multi-process tests to start. It provides each `SERVICE[@VERSION]` among its arguments, and prints
/// a line for everything that a test may want to wait for.
@main
enum TestApp {
    static func main() async {
        do {
            if let folder = Environment["TEST_APP_MOVES_TO"] { chdir(folder) }
            let app = try await authorize()
            if Environment["TEST_APP_IS_INTERPRETER"] != nil { return try await StandInInterpreter(app: app).run() }
            let methods = Methods(app: app)
            for argument in Environment.arguments.isEmpty ? ["com.example.test"] : Environment.arguments {
                let service = try ServiceRequirement(argument).key(or: .initial)
                try await app.provide(service.id, version: service.version.description, handler: methods.handle)
            }
            report("ready")
            for await event in app.events {
                report(
                    ["event", event.kind.description, event.reason?.code.name].compactMap { $0 }.joined(separator: " "))
            }
            // A program with a main loop of its own does not end when its app is closed.
            if Environment["TEST_APP_LINGERS"] != nil { try await Promise<Void>().value }
        } catch {
            report("error \(AppKineticsError(wrapping: error).code) \(error)")
            exit(1)
        }
    }

    private static func authorize() async throws -> Application {
        if Environment["TEST_APP_IS_AUTONOMOUS"] != nil { return try await Application.authorizeAutonomously() }
        guard Environment["TEST_APP_ACTIVATES_EASILY"] != nil else { return try await Application.authorize() }
        Log.handler = { report("log \($0)") }
        return try await Application.activate(helper: nil)
    }
}

func report(_ line: String) { try? Descriptor.standardOutput.write(line.printable + "\n") }
