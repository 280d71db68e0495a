import AppKinetics
import Foundation

/// Asks the provider for a greeting, and sends it the files named on the command line.
@main
enum Consumer {
    static let provider: String = "com.example.greetings-provider"
    static let service: String = "com.good.gd.example.services.greetings"

    static func main() async {
        do {
            let app = try await Application.authorize()

            let greeting = try await app.call(provider, service: service, method: "greetMe")
            print(try greeting.params.decode(String.self))

            for path in CommandLine.arguments.dropFirst() {
                let file = try await app.files.attachment(importing: path)
                let thanks = try await app.call(provider, service: service, method: "sendFiles", attachments: [file])
                print(try thanks.params.decode(String.self))
            }
        } catch {
            try? FileHandle.standardError.write(contentsOf: Data("\(error)\n".utf8))
            exit(1)
        }
    }
}
