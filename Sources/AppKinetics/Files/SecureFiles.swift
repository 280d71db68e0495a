import FoundationEssentials
import Glibc
import KineticsContainer
import KineticsSystem

/// The files in an app's container. Contents and names are encrypted on disk.
///
/// ```swift
/// try await app.files.write(Data("Ship it".utf8), to: "drafts/plan.md")
/// let plan = try await app.files.attachment(at: "drafts/plan.md")
/// ```
///
/// Paths start at the container's root. A write makes the folders that it needs, and leaves the old file or the new
/// whatever happens. Any number of processes of the app may use the files at once.
public struct SecureFiles: Sendable {
    /// A file or folder.
    public struct Item: Hashable, Sendable {
        /// Its name within its folder.
        public let name: String
        /// Whether it is a folder.
        public let isFolder: Bool
        /// A file's length in bytes.
        public let size: Int
        /// When it last changed.
        public let modified: Date

        init(_ attributes: FileStore.Attributes) {
            name = attributes.name
            isFolder = attributes.isFolder
            size = attributes.size
            modified = attributes.modified
        }
    }

    /// Gets the number of bytes done so far.
    package typealias Progress = @Sendable (Int) -> Void

    package let store: FileStore
    let bundleID: String
    /// What policy says at the moment of asking.
    let configuration: @Sendable () -> AppConfiguration?

    /// Throws where data leakage policy forbids plain files to enter the container.
    package func checkMayImport() throws {
        guard configuration()?.preventsDataLeakageIn == true else { return }
        throw AppKineticsError(
            .notAllowed,
            "The policy preventDataLeakageIn forbids bringing ordinary files into \(bundleID). Have another app send the file instead."
        )
    }

    /// Throws where data leakage policy forbids plain files to leave it.
    package func checkMayExport() throws {
        guard configuration()?.preventsDataLeakageOut == true else { return }
        throw AppKineticsError(
            .notAllowed,
            "The policy preventDataLeakageOut forbids writing the files of \(bundleID) out in the clear. Only apps that link the library can be sent files."
        )
    }

    /// A file's whole contents. For a large file, read its ``attachment(at:)`` in blocks.
    public func read(_ path: String) async throws -> Data {
        try await at(path) { path, _ in try store.open(path, for: .reading).read(upTo: .max) }
    }

    /// Makes or replaces a file.
    public func write(_ data: Data, to path: String) async throws {
        try await at(path) { path, checkCancellation in
            try store.write(to: path, checkCancellation: checkCancellation) { try data.withUnsafeBytes($0.write) }
        }
    }

    /// Makes or replaces a file from a stream of blocks, in bounded memory. If the stream throws, the old file stays.
    public func write<Blocks: AsyncSequence>(
        contentsOf blocks: Blocks, to path: String, isolation: isolated (any Actor)? = #isolation
    ) async throws where Blocks.Element == Data {
        let staged = try await at(path) { path, _ in try store.stage(path) }
        for try await block in blocks {
            try await Workers.run { _ in try staged.write { try block.withUnsafeBytes($0.write) } }
        }
        // A stream that is cancelled just ends, so its end alone does not show that all has come.
        try await Workers.run { try staged.commit(checkCancellation: $0) }
    }

    /// Opens a file to read or change parts of it.
    public func open(_ path: String, for mode: SecureFileHandle.Mode = .reading) async throws -> SecureFileHandle {
        let storeMode: OpenFile.Mode =
            switch mode {
            case .reading: .reading
            case .updating: .updating
            case .appending: .appending
            }
        return try await at(path) { path, _ in SecureFileHandle(try store.open(path, for: storeMode)) }
    }

    /// Makes a folder and its missing parents. One that is already there is no error.
    public func makeFolder(_ path: String) async throws {
        try await at(path) { path, _ in try store.makeFolder(path, intermediates: true) }
    }

    /// Renames a file or a folder in one step. The target's folder must exist. With `replacing`, a file may replace a file.
    public func move(_ path: String, to target: String, replacing: Bool = false) async throws {
        try await at(path) { path, _ in try store.move(path, to: SecurePath(target), replacing: replacing) }
    }

    /// Copies a file, or a folder with all in it, to a free name in a folder that exists. The copy appears whole.
    public func copy(_ path: String, to target: String) async throws {
        try await at(path) { path, checkCancellation in
            try store.copy(path, to: SecurePath(target), checkCancellation: checkCancellation)
        }
    }

    /// What a folder holds, in order of name.
    public func list(_ folder: String = "") async throws -> [Item] {
        try await list(folder) { Log.note("\($0.quoted) is no secure file, and is not listed.") }
    }

    /// `noteStray` gets the path on disk of each entry that something other than the app has put in the folder.
    package func list(_ folder: String, noteStray: @escaping @Sendable (String) -> Void) async throws -> [Item] {
        try await at(folder) { path, _ in try store.list(path, noteStray: noteStray).map(Item.init) }
    }

    /// What is at a path, or nil where nothing is.
    public func item(at path: String) async throws -> Item? {
        try await at(path) { path, _ in try store.attributes(of: path).map(Item.init) }
    }

    /// Removes a file, or a folder with all in it.
    public func remove(_ path: String) async throws { try await at(path) { path, _ in try store.remove(path) } }

    // MARK: Attachments

    /// A secure file, ready to send. Nothing is copied, whatever its size, unless it has been changed in place.
    public func attachment(at path: String) async throws -> Attachment {
        try await at(path) { path, _ in Attachment(name: path.names.last ?? "", file: try store.open(path)) }
    }

    /// Bytes from memory, ready to send under a file name.
    public func attachment(named name: String, contents: Data) async throws -> Attachment {
        _ = try SecurePath("").appending(name)
        return try await Workers.run { _ in
            Attachment(name: name, file: try store.makeTemporary { try contents.withUnsafeBytes($0.write) })
        }
    }

    /// An ordinary file from outside the container, sealed and ready to send.
    public func attachment(importing plainPath: String) async throws -> Attachment {
        try await attachment(
            sealing: Workers.run { _ in try Files.openRegularFile(plainPath) }, named: Path.name(of: plainPath))
    }

    /// Stores an attachment, replacing any file at `path`. One that has been changed throws `damaged`, and replaces
    /// nothing.
    public func keep(_ attachment: Attachment, at path: String) async throws {
        try await at(path) { path, checkCancellation in
            try store.keep(attachment.file, at: path, checkCancellation: checkCancellation)
        }
    }

    // MARK: Ordinary files

    /// Seals a copy of an ordinary file into the container.
    public func importFile(_ plainPath: String, to path: String) async throws {
        try await importFile(Workers.run { _ in try Files.openRegularFile(plainPath) }, to: path)
    }

    /// Writes an attachment out as an ordinary, unencrypted file. It never replaces one, and leaves none on failure.
    public func export(_ attachment: Attachment, to plainPath: String) async throws {
        try await Workers.run { checkCancellation in
            try writePlain(attachment, to: plainPath, replacing: false) { _ in try checkCancellation() }
        }
    }

    package func attachment(sealing source: Descriptor, named name: String, progress: Progress? = nil) async throws
        -> Attachment
    {
        try await Workers.run { checkCancellation in
            Attachment(
                name: name,
                file: try store.makeTemporary { try seal(source, into: $0, progress, checkCancellation) })
        }
    }

    /// `checkInterruption` is the last thing asked before the file is replaced.
    package func importFile(
        _ source: Descriptor, to path: String, progress: Progress? = nil,
        checkInterruption: @escaping @Sendable () throws -> Void = {}
    ) async throws {
        try await at(path) { path, checkCancellation in
            let staged = try store.stage(path)
            try staged.write { try seal(source, into: $0, progress, checkCancellation) }
            try staged.commit(checkCancellation: {
                try checkCancellation()
                try checkInterruption()
            })
        }
    }

    package func writePlain(_ attachment: Attachment, to target: Descriptor, progress: (Int) throws -> Void)
        throws
    {
        try checkMayExport()
        var done = 0
        try attachment.file.forEachBlock { block in
            try target.write(block)
            done += block.count
            try progress(done)
        }
    }

    private func seal(
        _ source: Descriptor, into writer: SealingWriter, _ progress: Progress?, _ checkCancellation: () throws -> Void
    ) throws {
        try checkMayImport()
        try writer.write(contentsOf: source, checkCancellation: checkCancellation) { progress?($0) }
    }

    private func at<Result: Sendable>(
        _ path: String,
        _ work: @escaping @Sendable (SecurePath, _ checkCancellation: () throws -> Void) throws -> Result
    ) async throws -> Result {
        let parsed = try SecurePath(path)
        return try await Workers.run { try work(parsed, $0) }
    }
}
