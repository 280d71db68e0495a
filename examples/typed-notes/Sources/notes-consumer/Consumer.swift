import AppKinetics
import Foundation
import NotesService

/// Adds some notes, lists them, and shows the first event that this caused.
@main
enum Consumer {
    static func main() async {
        do {
            try await run()
        } catch {
            try? FileHandle.standardError.write(contentsOf: Data("\(error)\n".utf8))
            exit(1)
        }
    }

    private static func run() async throws {
        let app = try await Application.authorize()
        let notes = Notes.Client(app, to: "com.example.notes")
        let additions = try await Notes.Topics.added.subscribe(on: app)

        for note in [
            Notes.Note(title: "Plan", priority: .high), Notes.Note(title: "Shopping"), Notes.Note(title: "Plan"),
        ] {
            do {
                let number = try await notes.add(note).result
                print("Added note \(number).")
            } catch Notes.AddError.titleTaken(let message, _) {
                print("Refused: \(message)")
            }
        }

        let entries = try await notes.list()
        for try await entry in entries {
            print("\(entry.number). \(entry.title) (\(entry.priority))")
        }
        if let count = try entries.response?.result { print("\(count) notes in all.") }

        for try await case .published(let sender, let title) in additions {
            print("Heard from \(sender) of \(title).")
            break
        }
        await app.close()
    }
}
