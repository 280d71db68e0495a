import KineticsContainer
import KineticsSystem

/// Where a path of ported code lies in the container.
///
/// Such code builds its paths on the user's home, whose name must not become part of them: it differs after a restore,
/// and a receiver of the file would learn it. So the home stands for the container's root. Release 0.1.0 stored the whole
/// path, and what lies in a folder that mirrors a home is used where it is.
struct StoredPlace {
    private static let homes: [[String]] = [NSHomeDirectory(), Environment["HOME"] ?? ""].filter(Path.isAbsolute)
        .compactMap { try? SecurePath($0).names }.filter { !$0.isEmpty }
    private static let usualParentsOfHomes: [[String]] = [["home"], ["var", "home"]]

    let path: SecurePath
    /// The path without the home.
    let names: [String]

    init(_ text: String, in store: FileStore) throws {
        let literal = try SecurePath(text)
        guard Path.isAbsolute(text), let home = Self.homes.first(where: literal.names.starts) else {
            path = literal
            names = literal.names
            return
        }
        let names = Array(literal.names.dropFirst(home.count))
        var best: (base: SecurePath, depth: Int) = (try SecurePath(""), 0)
        let mirrors = try Self.mirrors(of: home, in: store)
        if !mirrors.isEmpty {
            let depths = try (mirrors + [best.base]).map {
                (base: $0, depth: try Self.depth(of: names, below: $0, in: store))
            }
            // Of those that hold most of the path, the first is taken.
            if let deepest = depths.max(by: { $0.depth < $1.depth }), deepest.depth > 0 || deepest.base.names == home {
                best = deepest
            }
        }
        path = try names.reduce(best.base) { try $0.appending($1) }
        self.names = names
    }

    /// The folders that may stand for a home, with this user's first.
    private static func mirrors(of home: [String], in store: FileStore) throws -> [SecurePath] {
        func folder(_ names: [String]) throws -> SecurePath? {
            let path = try SecurePath(names.joined(separator: "/"))
            return try store.attributes(of: path)?.isFolder == true ? path : nil
        }
        let parents = try (usualParentsOfHomes + [Array(home.dropLast())]).filter { !$0.isEmpty }.compactMap(folder)
        let others = try parents.flatMap { parent in
            try store.list(parent).filter(\.isFolder).map { try parent.appending($0.name) }
        }
        return try [home, ["root"]].compactMap(folder) + others
    }

    /// How many of the names, from the first on, are there.
    private static func depth(of names: [String], below base: SecurePath, in store: FileStore) throws -> Int {
        var path = base
        for (count, name) in names.enumerated() {
            path = try path.appending(name)
            if try store.attributes(of: path) == nil { return count }
        }
        return names.count
    }
}
