import Glibc
import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// A small stored value: four letters, a version byte, CBOR, and a SHA-256 of all that to tell damage from a wrong key.
package protocol Record: Codable {
    static var magic: String { get }
    static var formatVersion: UInt8 { get }
    /// Whether its fields are safe to compute with. The hash has no key, so it does not protect against a crafted file.
    var isInRange: Bool { get }
}

extension Record {
    package static var formatVersion: UInt8 { 1 }
    package var isInRange: Bool { true }

    /// Counts and times that can be added to without overflow.
    package static var countable: Range<Int64> { 0..<1 << 62 }

    /// `source` names the bytes in errors.
    package init(stored bytes: [UInt8], source: String) throws {
        let hasMagic = bytes.count > 37 && bytes.starts(with: Self.magic.utf8)
        if hasMagic, bytes[4] > Self.formatVersion {
            throw AppKineticsError.newerFormat(source, version: Int(bytes[4]))
        }
        guard hasMagic, try Digest.sha256(bytes.dropLast(32)) == bytes.suffix(32),
            let value: Self = try? Array(bytes.dropFirst(5).dropLast(32)).decodeCBOR(), value.isInRange
        else {
            throw AppKineticsError(.damaged, "\(source) is damaged. Restore it from a backup.")
        }
        self = value
    }

    /// Nil where there is no such file.
    package static func read(from path: String) throws -> Self? { try read(from: path, followingLinks: true) }

    /// Without `followingLinks`, a link counts as damage.
    static func read(from path: String, followingLinks: Bool) throws -> Self? {
        guard let status = try Files.status(path, followLinks: followingLinks) else {
            try Files.checkIsNoBrokenLink(path)
            return nil
        }
        guard status.isRegularFile else { return try Self(stored: [], source: path.quoted) }
        // The file is opened without blocking, because an app can put a pipe in its key's place.
        let file = try Files.open(path, O_RDONLY | O_NONBLOCK | (followingLinks ? 0 : O_NOFOLLOW))
        let bytes = try file.status().isRegularFile ? file.readToEnd(limit: Limits.documentBytes) : []
        return try Self(stored: bytes, source: path.quoted)
    }

    /// False where it is missing or damaged. A file of a newer format counts as sound, because this release cannot
    /// check it.
    package static func isSound(_ path: String) throws -> Bool { try isSound(path, followingLinks: true) }

    static func isSound(_ path: String, followingLinks: Bool) throws -> Bool {
        do {
            return try read(from: path, followingLinks: followingLinks) != nil
        } catch let error as AppKineticsError where error.code == .damaged || error.code == .unsupportedVersion {
            return error.code == .unsupportedVersion
        }
    }

    package func stored() throws -> [UInt8] {
        let content = try Array(Self.magic.utf8) + [Self.formatVersion] + [UInt8](cbor: self)
        return try content + Digest.sha256(content)
    }

    package func write(to path: String) throws { try Files.replace(path, with: stored()) }
}

extension AppKineticsError {
    package static func newerFormat(_ source: String, version: Int) -> AppKineticsError {
        AppKineticsError(
            .unsupportedVersion,
            "\(source) has format version \(version), which is newer than this program. It was left untouched. Upgrade AppKinetics."
        )
    }
}
