import AppKinetics
import KineticsContainer
import KineticsSystem

/// Where a path of ported code lies in the container.
///
/// Such code builds its paths on the user's home, whose name must not become part of them: it differs after a restore,
/// and a receiver of the file would learn it. So the home stands for the container's root. Release 0.1.0 stored the whole
/// path, and in its containers the home stands for the folder that it has left.
struct StoredPlace {
    /// The secure file at the root that names the folder for which the home stands.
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
            if (Self.parentsOfHomes + [["root"]]).contains(where: literal.names.starts) { _ = try Self.base(in: store) }
            path = literal
            names = literal.names
            return
        }
        names = Array(literal.names.dropFirst(home.count))
        let recorded = try Self.base(in: store)
        // Release 0.1.0 may have left a folder for each of two names of this user's home.
        let own = try SecurePath(home.joined(separator: "/"))
        let base = try !recorded.names.isEmpty && store.attributes(of: own)?.isFolder == true ? own : recorded
        path = try names.reduce(base) { try $0.appending($1) }
    }

    /// It is chosen once for each container.
    private static func base(in store: FileStore) throws -> SecurePath {
        let record = try SecurePath(recordName)
        if try store.attributes(of: record) != nil {
            return try SecurePath(String(decoding: store.open(record, for: .reading).read(upTo: .max), as: UTF8.self))
        }
        let base = try earlierHome(in: store) ?? SecurePath("")
        // On a full disk the files can still be read, and no folder can be made that would change the choice.
        try? store.write(to: record) { try Data(base.description.utf8).withUnsafeBytes($0.write) }
        return base
    }

    /// This user's, or else the one that was changed last.
    private static func earlierHome(in store: FileStore) throws -> SecurePath? {
        func folder(_ names: [String]) throws -> (path: SecurePath, modified: Date)? {
            let path = try SecurePath(names.joined(separator: "/"))
            return try store.attributes(of: path).flatMap { $0.isFolder ? (path, $0.modified) : nil }
        }
        if let own = try homes.compactMap(folder).first { return own.path }
        let others = try parentsOfHomes.compactMap(folder).flatMap { parent in
            try store.list(parent.path).map { parent.path.names + [$0.name] }
        }
        return try (others + [["root"]]).compactMap(folder).max { $0.modified < $1.modified }?.path
    }
}

extension FileStore {
    /// What a folder holds of the app's own.
    func listForApp(_ path: SecurePath) throws -> [Attributes] {
        try list(path).filter { !path.names.isEmpty || $0.name != StoredPlace.recordName }
    }
}
