import FoundationEssentials
import Glibc
import KineticsCrypto
import KineticsModel
import KineticsSystem

/// An open folder of a container, which turns names into what is stored and back.
///
/// A name is padded, sealed together with the folder's random ID, and stored in Base64. One that would then be too
/// long is stored as a hash, with the sealed name in a file beside it.
struct SecureFolder {
    static let idFile: String = ".id"
    private static let idSize: Int = 16
    private static let hashedPrefix: String = "="
    private static let nameFilePrefix: String = ".name"

    let descriptor: Descriptor
    private let id: [UInt8]
    private let cipher: DeterministicCipher

    init(_ descriptor: Descriptor, cipher: DeterministicCipher) throws {
        let id = try Files.read(Self.idFile, in: descriptor, limit: 4096)
        guard id.count == Self.idSize else {
            throw AppKineticsError(.damaged, "A folder of the container is damaged. Restore it from a backup.")
        }
        (self.descriptor, self.id, self.cipher) = (descriptor, id, cipher)
    }

    /// Makes an empty folder on disk, ready to be renamed into place.
    static func prepare(at path: String) throws {
        try Files.makeFolder(path)
        try Files.replace(path + "/" + idFile, with: randomBytes(idSize))
    }

    func child(_ name: String) throws -> SecureFolder {
        try SecureFolder(
            Files.open(entry(name).stored, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, in: descriptor), cipher: cipher)
    }

    func entry(_ name: String) throws -> Entry {
        let bytes = name.nativeBytes
        let sealed = try cipher.seal(bytes + [UInt8](repeating: 0, count: (32 - bytes.count % 32) % 32), bound: id)
        let text = Self.base64(sealed)
        guard text.utf8.count > 255 else { return Entry(folder: descriptor, stored: text, longName: nil) }
        return Entry(
            folder: descriptor, stored: try Self.hashedPrefix + Self.base64(Digest.sha256(sealed)), longName: text)
    }

    /// Each name with its entry. Files that no app made, such as a sync tool's, are passed over.
    func contents() throws -> [(name: String, entry: Entry)] {
        try Files.list(".", in: descriptor).filter { !$0.utf8.contains(UInt8(ascii: ".")) }.compactMap { stored in
            var longName: String?
            if stored.hasPrefix(Self.hashedPrefix) {
                guard
                    let text = try ignoring(
                        ENOENT, body: { try Files.read(Self.nameFilePrefix + stored, in: descriptor, limit: 4096) })
                else {
                    if try Files.status(stored, in: descriptor) == nil { return nil }
                    throw Self.damagedName
                }
                longName = String(decoding: text, as: UTF8.self)
            }
            guard let padded = cipher.open(Self.bytes(base64: longName ?? stored), bound: id) else {
                throw Self.damagedName
            }
            return (
                String(native: padded.prefix { $0 != 0 }), Entry(folder: descriptor, stored: stored, longName: longName)
            )
        }
    }

    /// Where one name lies on disk, whether or not anything is there.
    struct Entry {
        let folder: Descriptor
        let stored: String
        fileprivate let longName: String?

        func status() throws -> FileStatus? { try Files.status(stored, in: folder, followLinks: false) }

        /// Renames something onto this name. Call it under the store's lock.
        func receive(_ source: String, from sourceFolder: Descriptor) throws {
            if let longName { try Files.replace(nameFile, with: Array(longName.utf8)) }

            try systemCall("rename") { renameat(sourceFolder.number, source, folder.number, stored) }
        }

        /// Tidies up after the entry has gone. Call it under the store's lock.
        func forgetName() throws {
            if longName != nil { try Files.remove(nameFile) }
        }

        private var nameFile: String { "\(folder.shortPath)/\(SecureFolder.nameFilePrefix)\(stored)" }
    }

    private static let damagedName: AppKineticsError = AppKineticsError(
        .damaged, "A name in the container has been changed on disk. Restore the container from a backup.")

    private static func base64(_ bytes: [UInt8]) -> String {
        String(
            Data(bytes).base64EncodedString().compactMap { $0 == "+" ? "-" : $0 == "/" ? "_" : $0 == "=" ? nil : $0 })
    }

    private static func bytes(base64 text: String) -> [UInt8] {
        let standard = String(text.map { $0 == "-" ? "+" : $0 == "_" ? "/" : $0 })
        return Array(
            Data(base64Encoded: standard + String(repeating: "=", count: (4 - standard.count % 4) % 4)) ?? Data())
    }
}
