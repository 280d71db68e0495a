import KineticsCrypto
import KineticsModel
import KineticsSystem

/// The start of every secure file: "AKF", a version, a layout, and the file's own key, wrapped under the container's.
struct FileHeader {
    enum Layout: Equatable {
        /// Chunks that never change.
        case sealed
        /// Pages that are 4 KiB on disk, as release 0.1.0 made for file handles, journals and the WAL.
        case paged
        /// Pages that hold 4 KiB, as SQLite writes databases and aligns journals.
        case database
        /// Pages that are one sector on disk, which a power cut cannot tear.
        case sectors
        /// One page for the header of a WAL, and one for each frame of a database with pages of this size.
        case frames(pageSize: Int)

        init?(code: UInt8) {
            switch code {
            case 1: self = .sealed
            case 2: self = .paged
            case 3: self = .database
            case 4: self = .sectors
            case 12...16: self = .frames(pageSize: 1 << Int(code))
            default: return nil
            }
        }

        var code: UInt8 {
            switch self {
            case .sealed: 1
            case .paged: 2
            case .database: 3
            case .sectors: 4
            case .frames(let pageSize): UInt8(pageSize.trailingZeroBitCount)
            }
        }

        /// A file has the oldest version that knows its layout, so that as many releases as possible can read it.
        var version: UInt8 { code <= 3 ? 1 : 2 }
    }

    static let size: Int = prefixSize + Secret.wrappedSize
    private static let prefixSize: Int = 5
    private static let magic: [UInt8] = Array("AKF".utf8)
    private static let newestVersion: UInt8 = 2

    let layout: Layout
    let key: Secret

    func write(to file: Descriptor, wrappingKey: Secret) throws {
        let prefix = Self.magic + [layout.version, layout.code]
        try (prefix + wrappingKey.wrap(key, bound: prefix)).withUnsafeBytes { try file.write($0, at: 0) }
    }

    /// Whether the file has any layout but `sealed`. It needs no key.
    static func changesInPlace(_ file: Descriptor) throws -> Bool {
        let bytes = try bytes(of: file)
        return bytes.starts(with: magic) && bytes[4] != Layout.sealed.code
    }

    /// Whether the header never reached the disk in full. A whole header ends with a tag, and the chance that the last
    /// eight bytes of a tag are zeros is negligible.
    static func isMissing(from file: Descriptor) throws -> Bool {
        try bytes(of: file).suffix(8).allSatisfy { $0 == 0 }
    }

    static func read(from file: Descriptor, wrappingKey: Secret) throws -> FileHeader {
        let bytes = try bytes(of: file)
        let layout = Layout(code: bytes[4])
        if bytes.starts(with: magic), bytes[3] > layout?.version ?? newestVersion {
            throw AppKineticsError.newerFormat(file.name, version: Int(bytes[3]))
        }
        guard let layout, let key = try wrappingKey.unwrap(bytes[prefixSize...], bound: Array(bytes[..<prefixSize]))
        else {
            throw SealedFile.damage(file)
        }
        return FileHeader(layout: layout, key: key)
    }

    private static func bytes(of file: Descriptor) throws -> [UInt8] {
        var bytes = [UInt8](repeating: 0, count: size)
        _ = try bytes.withUnsafeMutableBytes { try file.read(into: $0, at: 0) }
        return bytes
    }
}
