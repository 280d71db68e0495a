import AppKinetics
import KineticsProtocol
import KineticsSystem

/// The app that a command with `--as` acts for. Either this process has opened it, or the `serve` that started the
/// command has. The verbs are written once, against this.
protocol ActingApp: PlainWriter {
    typealias ProgressHandler = @Sendable (CallProgress) -> Void

    func entry(at path: String) async throws -> FileEntry?
    func list(_ folder: String) async throws -> FolderListing
    func remove(_ path: String) async throws
    func file(at path: String) async throws -> File
    /// `checkInterruption` is the last thing asked before a file is replaced.
    func importFile(
        _ source: Descriptor, to path: String, progress: @escaping SecureFiles.Progress,
        checkInterruption: @escaping @Sendable () throws -> Void) async throws
    func seal(_ source: Descriptor, named name: String, progress: SecureFiles.Progress?) async throws -> File

    func chooseProvider(of wanted: ServiceRequirement, named address: String?) async throws -> ProviderChoice.Chosen
    func send(_ request: OutgoingRequest<File>) async throws
    /// Without `onProgress`, the provider is not asked for progress.
    func call(_ request: OutgoingRequest<File>, onProgress: ProgressHandler?) async throws -> Received<File>
    /// Returns the final reply.
    func stream(
        _ request: OutgoingRequest<File>, onProgress: ProgressHandler?,
        onItem: (_ item: Received<File>, _ moreFollows: Bool) async throws -> Void
    ) async throws -> Received<File>?

    func publish(_ topic: String, params: Value) async throws -> Publication
    func subscribe(_ topic: String, from sender: String?) async throws -> any EventFeed
    func open(_ url: String) async throws
}

/// A reply, or an item of a stream.
struct Received<File: NamedFile>: Sendable {
    let params: Value
    let attachments: [File]
}

struct FileEntry: Codable, Sendable {
    let name: String
    let isFolder: Bool
    let size: Int
    /// In ISO 8601.
    let modified: String
}

struct FolderListing: Codable, Sendable {
    let entries: [FileEntry]
    /// The path on disk of each entry that something other than the app has put in the folder.
    let strays: [String]
}

protocol EventFeed: Sendable {
    func read(_ body: (_ event: TopicEvent<Value>, _ moreFollows: Bool) async throws -> Void) async throws
    /// Makes `read` return, after the events that have come already.
    func stop() async
}

extension Invocation {
    /// Runs `body` as the app that `--as` names: through its `serve` if that has started this command, else directly.
    /// `fileUse` goes to the audit log. `serve` reports that of its commands itself.
    func actingByAnyRoute<Result>(noting fileUse: NoteFileUse? = nil, _ body: (any ActingApp) async throws -> Result)
        async throws -> Result
    {
        guard let socket = try await reachServe(of: arguments.required(Option.actAs.name)) else {
            return try await acting { app in
                if let fileUse { app.noteFileUse(fileUse.kind, by: fileUse.operation) }
                return try await body(OpenedApp(app: app, invocation: self))
            }
        }
        let app = try ServedApp(over: socket, on: loop)
        defer { app.client.close() }
        return try await body(app)
    }

    /// Discovery needs no `--as`, and a handler may not be able to reach the admin socket.
    func ask(_ request: Discover) async throws -> Discovery {
        guard let bundleID = Environment[LaunchEnvironment.serveApp], let socket = try? await reachServe(of: bundleID)
        else {
            return try await administering { try await $0.request(request) }
        }
        let app = try ServedApp(over: socket, on: loop)
        defer { app.client.close() }
        return try await app.client.run("command.discover", Value(encoding: request)).decode()
    }
}
