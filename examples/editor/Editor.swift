import AppKinetics
import Foundation

/// Provides edit-file. Its one edit is to put the text in capitals.
@main
enum Editor {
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

        try await app.provide("com.good.gdservice.edit-file") { request in
            let original = request.attachments[0]
            guard let text = String(data: try await original.data(), encoding: .utf8) else {
                throw ServiceError(code: 2, message: "Only UTF-8 text can be edited.")
            }
            let edited = try await app.files.attachment(named: original.name, contents: Data(text.uppercased().utf8))
            // The result is a new request to the app that asked, which has its identification data back.
            try await app.send(
                request.sender, service: "com.good.gdservice.save-edited-file", method: "saveEdit",
                params: request.params, attachments: [edited], foreground: .receiver)
            return nil
        }

        try await app.waitUntilClosed()
    }
}
