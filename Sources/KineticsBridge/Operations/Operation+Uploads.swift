import AppKinetics
import FoundationEssentials
import KineticsContainer
import KineticsSystem

/// An attachment that is sealed as its parts come, and has no path in the container.
///
/// The store seals such a file in one go, which lasts as long as the client likes. So that has a thread of its own, and
/// gets the parts through a pipe.
private final class Upload: Sendable {
    private let writer: Guarded<Descriptor?>
    private let sealed: Promise<SealedFile> = Promise()
    private let turnstile: Turnstile = Turnstile()

    init(into store: FileStore) throws {
        let pipe = try Descriptor.pipe()
        writer = Guarded(pipe.writer)
        try startThread(named: "kinetics-upload") { [sealed, reader = pipe.reader] in
            sealed.resolve(
                Result { try store.makeTemporary { try $0.write(contentsOf: reader, checkCancellation: {}) { _ in } } })
        }
    }

    func write(_ data: Data) async throws {
        try await turnstile.pass {
            guard let pipe = writer.value else {
                throw AppKineticsError(.invalidArgument, "The upload has been finished. Open a new one.")
            }
            do {
                try await Workers.run { _ in try data.withUnsafeBytes { try pipe.write($0) } }
            } catch {
                // The pipe breaks when sealing has failed, and that failure is the one to report.
                _ = try await sealed.value
                throw error
            }
        }
    }

    func finish() async throws -> SealedFile {
        try await turnstile.pass {
            writer.withLock { $0 = nil }
            return try await sealed.value
        }
    }
}

extension Operation {
    /// For a client that reads its ordinary files itself.
    package static let uploads: [Operation] = [
        Operation("upload.open", flow: .inward) { input in
            try input.handles.checkRoom()
            let handle = input.handles.add(try Upload(into: input.app.files.store))
            return { ["handle": handle] }
        },
        Operation("upload.write", ["handle", "data"]) { input in
            let upload = try input.handles.find(Upload.self, called: "an upload", in: input.fields)
            let data = try input.fields.data("data")
            return doing { try await upload.write(data) }
        },
        Operation("upload.finish", ["handle", "name"], flow: .inward) { input in
            let upload = try input.handles.find(Upload.self, called: "an upload", in: input.fields)
            let name = try input.fields.text("name")
            input.handles.release(try input.fields.requiredNumber("handle"))
            return { [handles = input.handles] in
                handles.describe(try Attachment(name: name, file: await upload.finish()).renamed(name))
            }
        },
    ]
}
