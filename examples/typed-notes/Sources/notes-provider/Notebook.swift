import AppKinetics
import Foundation
import NotesService

/// Keeps notes in memory, for as long as it runs.
@main
actor Notebook: Notes.Provider {
    private let app: Application
    private var entries: [Notes.Entry] = []

    init(app: Application) { self.app = app }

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
        try await Notes.provide(Notebook(app: app), on: app)
        try await app.waitUntilClosed()
    }

    func add(_ note: Notes.Note, request: Request) async throws -> Notes.Response<Int> {
        guard !entries.contains(where: { $0.title == note.title }) else {
            throw Notes.AddError.titleTaken(message: "A note is called \(note.title) already.")
        }
        let entry = Notes.Entry(number: entries.count + 1, title: note.title, priority: note.priority ?? .normal)
        entries.append(entry)
        try await Notes.Topics.added.publish(note.title, on: app)
        return Notes.Response(entry.number)
    }

    func list(items: Notes.ItemWriter<Notes.Entry>, request: Request) async throws -> Notes.Response<Int> {
        let listed = entries
        for entry in listed {
            try await items.yield(entry)
        }
        return Notes.Response(listed.count)
    }
}
