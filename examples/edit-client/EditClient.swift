import AppKinetics
import Foundation

/// Has the user's editor edit the text on the command line, and prints what comes back.
@main
enum EditClient {
    struct Identification: Codable {
        let identificationData: Data
    }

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
        let path = "drafts/note.txt"
        let editFile = "com.good.gdservice.edit-file"
        let (saves, saved) = AsyncThrowingStream.makeStream(of: Void.self)
        // No edit can come back to an app that has lost its authorization.
        Task {
            do { try await app.waitUntilClosed() } catch { saved.finish(throwing: error) }
        }

        try await app.provide("com.good.gdservice.save-edited-file") { request in
            guard try request.params.decode(Identification.self).identificationData == Data(path.utf8) else {
                throw ServiceError(code: 1, message: "That file was not sent for editing.")
            }
            try await app.files.keep(request.attachments[0], at: path)
            saved.finish()
            return nil
        }

        guard let editor = try await app.providers(of: editFile).first else {
            throw AppKineticsError(
                .serviceNotFound, "No editor is installed. Register an app that provides \(editFile).")
        }
        try await app.files.write(Data(CommandLine.arguments.dropFirst().joined(separator: " ").utf8), to: path)
        try await app.call(
            editor.address, service: editFile, method: "editFile",
            encoding: Identification(identificationData: Data(path.utf8)),
            attachments: [app.files.attachment(at: path)], foreground: .receiver)

        for try await _ in saves {}
        print(String(decoding: try await app.files.read(path), as: UTF8.self))
        await app.close()
    }
}
