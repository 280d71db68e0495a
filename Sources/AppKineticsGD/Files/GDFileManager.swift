// swift-format-ignore-file: AlwaysUseLowerCamelCase

import AppKinetics
import KineticsContainer

/// The domain of the secure store's errors.
public let GDFileManagerErrorDomain: String = "GDFileManagerErrorDomain"

/// The codes in ``GDFileManagerErrorDomain``.
public enum GDFileManagerError: Int, Sendable {
    case pathDoesNotExist = 100
    case ioError, permissionError, directoryNotEmpty, pathError
    case pathAlreadyExists = 106
    case notSupported = 110
}

/// `FileManager`'s operations on the secure store. Absolute paths and file URLs are rooted in the container,
/// and so are those that start with the user's home.
///
/// It is no subclass of `FileManager`, whose inherited members would write in the clear. Members that cannot throw give
/// nil or false on failure, and log why.
public final class GDFileManager: NSObject, Sendable {
    /// Any instance does the same.
    public static let `default`: GDFileManager = GDFileManager()

    /// Makes a file manager.
    public override init() {}

    /// Lets `GDFileManager.default()` compile, as the SDK spells it.
    public func callAsFunction() -> GDFileManager { self }

    /// Whether a file or folder is there.
    public func fileExists(atPath path: String, isDirectory: UnsafeMutablePointer<ObjCBool>? = nil) -> Bool {
        guard let item = Runtime.shared.logging(#function, { try withStore(path) { try $0.attributes(of: $1) } }) ?? nil
        else { return false }
        isDirectory?.pointee = ObjCBool(item.isFolder)
        return true
    }

    /// A file's whole contents.
    public func contents(atPath path: String) -> Data? {
        Runtime.shared.logging(#function) { try readContents(atPath: path) }
    }

    /// Makes or replaces a file, and its missing folders. Secure files have no attributes to set.
    @discardableResult
    public func createFile(atPath path: String, contents data: Data?, attributes: [FileAttributeKey: Any]? = nil)
        -> Bool
    {
        Runtime.shared.logging(#function) { try write(data ?? Data(), toPath: path) } != nil
    }

    /// Linux only: ``contents(atPath:)`` with its error.
    public func readContents(atPath path: String) throws -> Data {
        try withStore(path) { try $0.open($1, for: .reading).read(upTo: .max) }
    }

    /// Linux only: ``createFile(atPath:contents:attributes:)`` with its error.
    public func write(_ data: Data, toPath path: String) throws {
        try withStore(path) { try $0.write(to: $1) { try data.withUnsafeBytes($0.write) } }
    }

    /// Makes a folder.
    public func createDirectory(
        atPath path: String, withIntermediateDirectories intermediates: Bool, attributes: [FileAttributeKey: Any]? = nil
    ) throws {
        try withStore(path) { try $0.makeFolder($1, intermediates: intermediates) }
    }

    /// The names in a folder.
    public func contentsOfDirectory(atPath path: String) throws -> [String] {
        try withStore(path) { try $0.listForApp($1).map(\.name) }
    }

    /// The paths of everything below a folder, relative to it.
    public func subpathsOfDirectory(atPath path: String) throws -> [String] {
        try withStore(path) { try $0.listForApp($1) }.flatMap { item in
            try [item.name]
                + (item.isFolder
                    ? subpathsOfDirectory(atPath: "\(path)/\(item.name)").map { "\(item.name)/\($0)" } : [])
        }
    }

    /// The type, size and modification date.
    public func attributesOfItem(atPath path: String) throws -> [FileAttributeKey: Any] {
        try withStore(path) { store, parsed in
            guard let item = try store.attributes(of: parsed) else {
                throw AppKineticsError(.fileNotFound, "There is no secure file \(path.quoted).")
            }
            return [
                .type: item.isFolder ? FileAttributeType.typeDirectory : .typeRegular,
                .size: NSNumber(value: item.size), .modificationDate: item.modified,
            ]
        }
    }

    /// Removes a file, or a folder with all in it.
    public func removeItem(atPath path: String) throws { try withStore(path) { try $0.remove($1) } }

    /// Moves a file or a folder to a free name.
    public func moveItem(atPath path: String, toPath target: String) throws {
        try withStore(path) { try $0.move($1, to: StoredPlace(target, in: $0).path) }
    }

    /// Copies a file or a folder to a free name.
    public func copyItem(atPath path: String, toPath target: String) throws {
        try withStore(path) { try $0.copy($1, to: StoredPlace(target, in: $0).path) }
    }

    /// Walks all that lies below a folder, and gives paths relative to it. Nil where there is no such folder.
    public func enumerator(atPath path: String) -> GDDirectoryEnumerator? {
        guard fileExists(atPath: path) else { return nil }
        return GDDirectoryEnumerator(of: path, makeObject: { $0 })
    }

    /// Where a secure file's encrypted form lies on the disk. Nil where there is no such file.
    public static func getAbsoluteEncryptedPath(_ path: String) -> String? {
        Runtime.shared.logging(#function) { try withStore(path) { try $0.pathOnDisk(of: $1) } }
    }

    /// An open stream of a file's contents.
    public static func getReadStream(_ path: String) throws -> GDCReadStream {
        GDCReadStream(try withStore(path) { try $0.open($1, for: .reading) })
    }

    /// An open stream that appends to a file, or else replaces it once the stream is closed.
    public static func getWriteStream(_ path: String, appendmode: Bool) throws -> GDCWriteStream {
        try withStore(path) {
            GDCWriteStream(appendmode ? .appending(try $0.open($1, for: .appending)) : .replacing(try $0.stage($1)))
        }
    }
}
