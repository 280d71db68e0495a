import AppKinetics
import KineticsContainer
import KineticsSystem

/// Where a path of ported code lies in the container.
///
/// Such code builds its paths on the user's home, whose name must not become part of them: it differs after a restore,
/// and a receiver of the file would learn it. So the home stands for the container's root. Release 0.1.0 stored the whole
/// path, and in its containers the home stands for the folder that it has left.
struct StoredPlace {
    /// The secure file at the root that lists the homes which release 0.1.0 has left. The names of other records start so.
    static let recordName: String = ".appkinetics-home"

    private static let homes: [[String]] = [NSHomeDirectory(), Environment["HOME"] ?? ""].filter(Path.isAbsolute)
        .compactMap { try? SecurePath($0).names }.filter { !$0.isEmpty }
    private static let parentsOfHomes: [[String]] =
        [["home"], ["var", "home"]] + homes.map { Array($0.dropLast()) }.filter { !$0.isEmpty }

    let path: SecurePath
    /// The path without the home.
    let names: [String]

    init(_ text: String, in store: FileStore) throws {
        let literal = try SecurePath(text)
        guard Path.isAbsolute(text), let home = Self.homes.first(where: literal.names.starts) else {
            // The choice must be on record before the app makes a folder that looks like a home.
            if (Self.parentsOfHomes + [["root"]]).contains(where: literal.names.starts) {
                _ = try Self.earlierHomes(in: store)
            }
            path = literal
            names = literal.names
            return
        }
        names = Array(literal.names.dropFirst(home.count))
        // Release 0.1.0 may have left a folder for each of two names of this user's home.
        let earlier = try Self.earlierHomes(in: store)
        let base = try earlier.first { $0.names == home } ?? earlier.first ?? SecurePath("")
        let placed = try names.reduce(base) { try $0.appending($1) }
        // A home in an unusual place was not found if the record was made under another user.
        let isOnlyLiteral = try store.attributes(of: literal) != nil && store.attributes(of: placed) == nil
        path = isOnlyLiteral ? literal : placed
    }

    /// Where one of the user's folders lay when the app first asked, since the desktop's settings and language move them.
    static func folder(_ kind: FileManager.SearchPathDirectory, nowAt text: String, in store: FileStore) throws
        -> SecurePath
    {
        try store.paths(recordedIn: "\(recordName)-folder-\(kind.rawValue)") { [try StoredPlace(text, in: store).path] }
            .first ?? SecurePath("")
    }

    /// This user's comes first, and then the one that was changed last.
    private static func earlierHomes(in store: FileStore) throws -> [SecurePath] {
        func folder(_ names: [String]) throws -> (path: SecurePath, modified: Date)? {
            let path = try SecurePath(names.joined(separator: "/"))
            return try store.attributes(of: path).flatMap { $0.isFolder ? (path, $0.modified) : nil }
        }
        return try store.paths(recordedIn: recordName) {
            let candidates = try parentsOfHomes.compactMap(folder).flatMap { parent in
                try store.list(parent.path).map { parent.path.names + [$0.name] }
            }
            let others = try (candidates + [["root"]]).compactMap(folder).sorted { $0.modified > $1.modified }
            return try (homes.compactMap(folder) + others).map(\.path).withoutRepeats(of: \.names)
        }
    }
}

extension FileStore {
    /// What a folder holds of the app's own.
    func listForApp(_ path: SecurePath) throws -> [Attributes] {
        try list(path).filter { !path.names.isEmpty || !$0.name.hasPrefix(StoredPlace.recordName) }
    }

    /// They are chosen once for each container.
    fileprivate func paths(recordedIn name: String, choose: () throws -> [SecurePath]) throws -> [SecurePath] {
        let record = try SecurePath(name)
        if try attributes(of: record) != nil {
            let text = String(decoding: try open(record, for: .reading).read(upTo: .max), as: UTF8.self)
            return try text.fields(separatedBy: "\0").map(SecurePath.init)
        }
        let paths = try choose()
        let bytes = Data(paths.map(\.description).joined(separator: "\0").utf8)
        // On a full disk the files can still be read, and no folder can be made that would change the choice.
        try? write(to: record) { try bytes.withUnsafeBytes($0.write) }
        return paths
    }
}
