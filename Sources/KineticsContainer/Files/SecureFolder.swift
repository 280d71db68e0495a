import Glibc
import KineticsCrypto
import KineticsModel
import KineticsSystem

/// An open folder of a container, which turns names into what is stored and back.
///
/// A name is padded, and sealed together with the folder's random ID.
struct SecureFolder {
    static let idFile: String = ".id"
    /// What the ID is renamed to where the folder itself cannot be renamed. From then on the folder counts as gone.
    private static let removalMark: String = ".removed"
    private static let idSize: Int = 16

    let descriptor: Descriptor
    private let id: [UInt8]
    private let cipher: DeterministicCipher

    init(_ descriptor: Descriptor, cipher: DeterministicCipher) throws {
        let id = try Files.openEntry(Self.idFile, in: descriptor).readToEnd(limit: 4096)
        guard id.count == Self.idSize else {
            throw AppKineticsError(.damaged, "A folder of the container is damaged. Restore it from a backup.")
        }
        self.descriptor = descriptor
        self.id = id
        self.cipher = cipher
    }

    static func giveID(to folder: Descriptor) throws {
        try Files.replace(idFile, in: folder, with: randomBytes(idSize))
    }

    func child(_ name: String) throws -> SecureFolder { try SecureFolder(entry(name).openFolder(), cipher: cipher) }

    func entry(_ name: String) throws -> Entry {
        let bytes = name.nativeBytes
        let padding = (StoredName.padding - bytes.count % StoredName.padding) % StoredName.padding
        let sealed = try cipher.seal(bytes + [UInt8](repeating: 0, count: padding), bound: id)
        let text = StoredName.base64(sealed)
        guard text.utf8.count > 255 else { return Entry(folder: descriptor, stored: text, longName: nil) }
        let hashed = try StoredName.hashedPrefix + StoredName.base64(Digest.sha256(sealed))
        return Entry(folder: descriptor, stored: hashed, longName: text)
    }

    /// Each name with its entry. `noteStray` gets the path of each entry that no app made.
    func contents(noteStray: (String) -> Void = { _ in }) throws -> [(name: String, entry: Entry)] {
        try Files.list(".", in: descriptor).compactMap { stored in
            guard StoredName.isWellFormed(stored) else {
                if StoredName.isStray(stored) { noteStray(path(of: stored)) }
                return nil
            }
            var longName: String?
            if stored.hasPrefix(StoredName.hashedPrefix) {
                let text = try ignoring(ENOENT) {
                    try Files.openEntry(StoredName.nameFilePrefix + stored, in: descriptor).readToEnd(limit: 4096)
                }
                // The entry has just been removed, and its name with it.
                if text == nil, try Files.status(stored, in: descriptor) == nil { return nil }
                longName = String(decoding: text ?? [], as: UTF8.self)
            }
            let padded = cipher.open(StoredName.bytes(base64: longName ?? stored), bound: id)
            // The app has the key, so it can seal a name such as "..".
            guard let name = padded.map({ String(native: $0.prefix { $0 != 0 }) }), Path.isLegalName(name) else {
                throw AppKineticsError(
                    .damaged,
                    "The name of \(path(of: stored).quoted) has been changed, or belongs in another folder. Restore it from a backup, or move it out of the container."
                )
            }
            let entry = Entry(folder: descriptor, stored: stored, longName: longName)
            return (name, entry)
        }
    }

    private func path(of stored: String) -> String {
        (try? Files.readLink(descriptor.shortPath)).map { "\($0)/\(stored)" } ?? stored
    }

    /// Where one name lies on disk, whether or not anything is there. Change it under the store's lock.
    struct Entry {
        let folder: Descriptor
        let stored: String
        fileprivate let longName: String?

        var path: String { "\(folder.shortPath)/\(stored)" }

        func status() throws -> FileStatus? {
            guard let status = try Files.status(stored, in: folder, followLinks: false) else { return nil }
            return try status.isFolder && isHalfRemoved() ? nil : status
        }

        func openFolder() throws -> Descriptor {
            try Files.open(stored, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, in: folder)
        }

        /// Clears a half-removed folder out of the way, and stores a long name. Call it before something takes this
        /// name.
        func prepare() throws {
            if try status() == nil { try Files.remove(stored, in: folder) }
            if let longName { try Files.replace(nameFile, in: folder, with: Array(longName.utf8)) }
        }

        /// Makes the entry disappear in one step, and then frees its space.
        func remove(through staging: Descriptor) throws {
            let name = Files.temporaryName()
            guard try status() != nil else {
                try Files.remove(stored, in: folder)
                throw AppKineticsError(errno: ENOENT, "remove")
            }
            let renamed = try ignoring(EXDEV) {
                try systemCall("rename") { renameat(folder.number, stored, staging.number, name) }
            }
            if renamed == nil { try removeFolderInPlace() }
            // A power cut must not bring the entry back without its contents or its name.
            try folder.sync()
            try forgetName()
            try Files.remove(name, in: staging)
        }

        /// Removes the file that holds a long name. Call it once the entry has gone and its folder has been synced.
        func forgetName() throws {
            if longName != nil { try Files.remove(nameFile, in: folder) }
        }

        var hasNameFile: Bool { longName != nil }

        private var nameFile: String { StoredName.nameFilePrefix + stored }

        /// Removes a folder without renaming it, since overlayfs cannot rename one that a lower layer has.
        private func removeFolderInPlace() throws {
            let inner = try openFolder()
            _ = try ignoring(ENOENT) { try Files.rename(SecureFolder.idFile, to: SecureFolder.removalMark, in: inner) }
            try inner.sync()
            for name in try Files.list(".", in: inner) where name != SecureFolder.removalMark {
                try Files.remove(name, in: inner)
            }
            try inner.sync()
            try Files.remove(stored, in: folder)
        }

        /// Whether this folder is what an interrupted `removeFolderInPlace` left.
        private func isHalfRemoved() throws -> Bool {
            guard try Files.status("\(stored)/\(SecureFolder.idFile)", in: folder) == nil else { return false }
            let names = try ignoring(ENOENT) { try Files.list(stored, in: folder) } ?? []
            return names.isEmpty || names.contains(SecureFolder.removalMark)
        }
    }
}
