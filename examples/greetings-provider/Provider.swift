import AppKinetics
import Foundation

/// Greets whoever calls, and keeps the files that it is sent.
@main
enum Provider {
    static func main() async {
        do {
            try await run()
        } catch {
            try? FileHandle.standardError.write(contentsOf: Data("\(error)\n".utf8))
            exit(1)
        }
    }

    static func run() async throws {
        let app = try await Application.authorize()

        try await app.provide("com.good.gd.example.services.greetings") { request in
            guard request.method == "sendFiles" else { return Reply(params: "Hello, \(request.sender)!") }
            var kept: [String] = []
            for attachment in request.attachments {
                try await app.files.keep(attachment, at: "Inbox/\(attachment.name)")
                kept.append("\(attachment.name) (\(attachment.size) bytes)")
            }
            return Reply(params: "Thank you for \(kept.joined(separator: " and ")).")
        }

        try await app.provide("com.good.gdservice.transfer-file") { request in
            let file = request.attachments[0]  // The service's definition demands exactly one.
            try await app.files.keep(file, at: "Inbox/\(file.name)")
            return nil
        }

        try await app.waitUntilClosed()
    }
}
