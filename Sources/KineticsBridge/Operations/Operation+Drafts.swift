import AppKinetics
import FoundationEssentials
import KineticsContainer
import KineticsSystem

/// A file that is written in parts, and takes its path whole or not at all.
private final class Draft: Sendable {
    /// Nil once it is committed, and after a failure, so that nothing with a gap can be stored.
    private let staged: Guarded<StagedFile?>
    private let writtenBytes: Guarded<Int> = Guarded(0)
    private let turnstile: Turnstile = Turnstile()

    init(_ staged: StagedFile) { self.staged = Guarded(staged) }

    func write(_ data: Data) async throws {
        try await inTurn { [writtenBytes] file, _ in
            try file.write { try data.withUnsafeBytes($0.write) }
            writtenBytes.withLock { $0 += data.count }
        }
    }

    /// A write may be refused before it reaches the draft, and only `size` can then show that a part is missing.
    func commit(size: Int?) async throws {
        try await inTurn { [staged, writtenBytes] file, checkCancellation in
            staged.withLock { $0 = nil }
            if let size, size != writtenBytes.value {
                throw AppKineticsError(
                    .invalidArgument,
                    "The draft has \(writtenBytes.value) bytes and not \(size), so it is not stored. Write it again.")
            }
            try file.commit(checkCancellation: checkCancellation)
        }
    }

    func spoil() { Workers.discard(staged.withLock { $0.take() }) }

    private func inTurn(_ work: @escaping @Sendable (StagedFile, _ checkCancellation: () throws -> Void) throws -> Void)
        async throws
    {
        do {
            try await turnstile.pass {
                guard let file = staged.value else {
                    throw AppKineticsError(
                        .invalidArgument, "The draft has been committed, or a write to it has failed. Open a new one.")
                }
                try await Workers.run { try work(file, $0) }
            }
        } catch {
            spoil()
            throw error
        }
    }
}

extension Operation {
    static let drafts: [Operation] = [
        Operation("draft.open", ["path"], flow: .inward) { input in
            let path = try SecurePath(input.fields.text("path"))
            try input.handles.checkRoom()
            return { [store = input.app.files.store, handles = input.handles] in
                ["handle": handles.add(Draft(try await Workers.run { _ in try store.stage(path) }))]
            }
        },
        Operation("draft.write", ["handle", "data"]) { input in
            let draft = try input.handles.find(Draft.self, called: "a draft", in: input.fields)
            do {
                let data = try input.fields.data("data")
                return doing { try await draft.write(data) }
            } catch {
                draft.spoil()
                throw error
            }
        },
        Operation("draft.commit", ["handle", "size"], flow: .inward, use: .change) { input in
            let draft = try input.handles.find(Draft.self, called: "a draft", in: input.fields)
            let size = try input.fields.number("size")
            return doing { try await draft.commit(size: size) }
        },
    ]
}
