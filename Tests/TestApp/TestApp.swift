import AppKinetics
import Glibc
import KineticsSystem

/// An app for the multi-process tests to start. It provides each `SERVICE[@VERSION]` among its arguments, and prints
/// a line for everything that a test may want to wait for.
@main
enum TestApp {
    static func main() async {
        do {
            let app =
                Environment["TEST_APP_IS_AUTONOMOUS"] == nil
                ? try await Application.authorize() : try await Application.authorizeAutonomously()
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
        } catch {
            report("error \(AppKineticsError(wrapping: error).code) \(error)")
            exit(1)
        }
    }
}

func report(_ line: String) { try? Descriptor.standardOutput.write(line.printable + "\n") }
