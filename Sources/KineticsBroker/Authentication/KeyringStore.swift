import KineticsContainer
import KineticsModel
import KineticsSystem

/// The keyring's two copies. The broker stores them, and only a delegate can open them.
/// Every method blocks.
struct KeyringStore: Sendable {
    private let home: Home
    private let paths: [String]

    init(home: Home) {
        self.home = home
        paths = home.keyrings
    }

    var exists: Bool { get throws { try paths.contains(where: Files.isPresent) } }

    /// The newest sound copy, or nil where a first one may be made.
    func load() throws -> Keyring? {
        let copies = paths.map { path in
            Result { try Keyring.read(from: path) }.mapError(AppKineticsError.init(wrapping:))
        }
        for case .failure(let error) in copies where error.code != .damaged { throw error }
        if let newest = copies.compactMap({ try? $0.get() }).max(by: { $0.generation < $1.generation }) {
            return newest
        }
        for copy in copies { _ = try copy.get() }
        // A new group key would shut these containers for good.
        if let orphan = try home.containerNames().first(where: { try Container(bundleID: $0, in: home).exists }) {
            throw AppKineticsError(
                .damaged,
                "The keyring is missing, and containers such as \(orphan.quoted) need it. Restore \(paths[0].quoted) from a backup, or start afresh with: appkinetics reset"
            )
        }
        return nil
    }

    /// Compare-and-swap. Storing the same keyring again succeeds, so that a request may be repeated.
    ///
    /// `base` is the keyring that the change was made to. Two homes' keyrings can be of one generation, but a delegate of
    /// release 0.1.0 gives nothing else to compare.
    func store(_ bytes: [UInt8], replacing base: [UInt8]?) throws {
        let proposed = try Keyring(stored: bytes, source: "The new keyring")
        let expected = try base.map { try Keyring(stored: $0, source: "The old keyring") }
        let current = try load()
        let isNext = proposed.generation == (current?.generation ?? 0) + 1 && (expected == nil || expected == current)
        guard isNext || proposed == current else { throw Keyring.changedMeanwhile }
        // The first write commits. It may have done so even if it fails, as its last step is a sync.
        let commit = Result { try Files.replace(paths[0], with: bytes) }
        if case .failure(let error) = commit, try Keyring.read(from: paths[0]) != proposed { throw error }
        do {
            try Files.replace(paths[1], with: bytes)
        } catch {
            // A copy that fell behind would open with the old password. The next start makes it again.
            try commit.get()
            if (try? Keyring.read(from: paths[1])) != proposed {
                try Files.remove(Files.destination(of: paths[1]))
                try Files.remove(paths[1])
                try Files.syncFolder(home.data)
            }
        }
        try commit.get()
    }

    /// A copy that fell behind would still open with the old password.
    func mendCopies(log: (String) -> Void) {
        do {
            guard let newest = try load() else { return }
            for path in paths where (try? Keyring.read(from: path)) != newest {
                try newest.write(to: path)
                log("Restored \(path.quoted) from the keyring's other copy.")
            }
        } catch {
            log("\(error)")
        }
    }
}
