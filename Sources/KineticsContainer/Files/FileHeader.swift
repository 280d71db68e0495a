import KineticsCrypto
import KineticsModel
import KineticsSystem

/// The start of every secure file: "AKF", a version, a layout, and the file's own key, wrapped under the container's.
struct FileHeader {
    enum Layout: UInt8 {
        case sealed = 1
        /// Pages that are 4 KiB on disk.
        case paged
        /// Pages that hold 4 KiB, as SQLite writes them.
        case database
    }

    static let size: Int = prefixSize + Secret.wrappedSize
    private static let prefixSize: Int = 5
    private static let magic: [UInt8] = Array("AKF".utf8)
    private static let version: UInt8 = 1

    let layout: Layout
    let key: Secret

    func write(to file: Descriptor, wrappingKey: Secret) throws {
        let prefix = Self.magic + [Self.version, layout.rawValue]
        try (prefix + wrappingKey.wrap(key, bound: prefix)).withUnsafeBytes { try file.write($0, at: 0) }
    }

    /// It needs no key.
    static func changesInPlace(_ file: Descriptor) throws -> Bool {
        var prefix = [UInt8](repeating: 0, count: prefixSize)
        _ = try prefix.withUnsafeMutableBytes { try file.read(into: $0, at: 0) }
        return prefix.starts(with: magic) && prefix[4] != Layout.sealed.rawValue
    }

    static func read(from file: Descriptor, wrappingKey: Secret) throws -> FileHeader {
        var bytes = [UInt8](repeating: 0, count: size)
        _ = try bytes.withUnsafeMutableBytes { try file.read(into: $0, at: 0) }
        if bytes.starts(with: magic), bytes[3] > version {
            throw AppKineticsError.newerFormat(file.name, version: Int(bytes[3]))
        }
        guard let layout = Layout(rawValue: bytes[4]),
            let key = try wrappingKey.unwrap(bytes[prefixSize...], bound: Array(bytes[..<prefixSize]))
        else {
            throw SealedFile.damage(file)
        }
        return FileHeader(layout: layout, key: key)
    }
}
