import AppKinetics
import Foundation

/// Has the user's editor edit the text on the command line, and prints what comes back.
@main
enum EditClient {
    struct Identification: Codable {
        let identificationData: Data
    }

    static func main() async throws {
        let app = try await Application.authorize()
        let (path, editFile) = ("drafts/note.txt", "com.good.gdservice.edit-file")
        let (saves, saved) = AsyncStream.makeStream(of: Void.self)

        try await app.provide("com.good.gdservice.save-edited-file") { request in
            guard try request.params.decode(Identification.self).identificationData == Data(path.utf8) else {
                throw ServiceError(code: 1, message: "That file was not sent for editing.")
            }
            try await app.files.keep(request.attachments[0], at: path)
            saved.finish()
            return nil
        }

        guard let editor = try await app.providers(of: editFile).first else { return print("No editor is installed.") }
        try await app.files.write(Data(CommandLine.arguments.dropFirst().joined(separator: " ").utf8), to: path)
        try await app.call(
            editor.address, service: editFile, method: "editFile",
            encoding: Identification(identificationData: Data(path.utf8)),
            attachments: [app.files.attachment(at: path)], foreground: .receiver)

        for await _ in saves {}
        print(String(decoding: try await app.files.read(path), as: UTF8.self))
        await app.close()
    }
}
