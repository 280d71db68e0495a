import Glibc
import KineticsModel

/// Paths of the ordinary file system, as text.
package enum Path {
    static let defaultSearchPath: String = "/usr/local/bin:/usr/bin:/bin"

    package static func isAbsolute(_ path: String) -> Bool { path.utf8.first == UInt8(ascii: "/") }

    package static func name(of path: String) -> String { path.fields(separatedBy: "/").last ?? path }

    package static func parent(of path: String) -> String {
        let parent = path.fields(separatedBy: "/").dropLast().joined(separator: "/")
        if isAbsolute(path) { return "/" + parent }
        return parent.isEmpty ? "." : parent
    }

    /// Whether `path` is `folder` or lies below it. Both are absolute, and neither has a link, "." or ".." in it.
    package static func isWithin(_ path: String, _ folder: String) -> Bool {
        folder == "/" || (path + "/").utf8.starts(with: (folder + "/").utf8)
    }

    /// Makes a path absolute without resolving links, which may later point elsewhere.
    package static func absolute(_ path: String) throws -> String {
        absolute(path, from: isAbsolute(path) ? "/" : try resolved("."))
    }

    /// What `path` names for a process that is in `folder`.
    package static func absolute(_ path: String, from folder: String) -> String {
        let whole = isAbsolute(path) ? path : folder + "/" + path
        return "/" + whole.fields(separatedBy: "/").filter { $0 != "." }.joined(separator: "/")
    }

    package static func resolved(_ path: String) throws -> String {
        guard let real = realpath(try path.cString(), nil) else {
            throw AppKineticsError(errno: errno, "find \(path.quoted)")
        }
        defer { free(real) }
        return String(native: real)
    }

    /// The absolute path of a program, searching `PATH` as a shell does.
    package static func program(named name: String) -> String? {
        let folders = (Environment["PATH"] ?? defaultSearchPath).fields(separatedBy: ":")
        let candidates = name.utf8.contains(UInt8(ascii: "/")) ? [name] : folders.map { "\($0)/\(name)" }
        return candidates.first(where: Files.isExecutable).flatMap { try? absolute($0) }
    }

    /// One of the product's programs, which are installed side by side.
    package static func sibling(named name: String) -> String? {
        let beside = ProcessID.ownExecutable.flatMap { program(named: "\(parent(of: $0))/\(name)") }
        return beside.map(preferringLink) ?? program(named: name)
    }

    /// The path to remember for one of the product's programs. An upgrade may remove a versioned folder and point a
    /// link at the next, so a link to the program is preferred to its real path. Links are looked for in this process's
    /// first argument, beside that, and on `PATH`.
    package static func preferringLink(to path: String) -> String {
        guard let real = try? resolved(path) else { return path }
        let started = CommandLine.unsafeArgv[0].flatMap { program(named: String(native: $0)) }
        let candidates = [
            started, started.map { "\(parent(of: $0))/\(name(of: path))" }, program(named: name(of: path)),
        ]
        return candidates.compactMap { $0 }.first { $0 != real && (try? resolved($0)) == real } ?? path
    }

    /// Whether `name` can be one entry of a folder.
    package static func isLegalName(_ name: String) -> Bool {
        let bytes = name.nativeBytes
        return (1...255).contains(bytes.count) && name != "." && name != ".."
            && !bytes.contains { $0 == 0 || $0 == UInt8(ascii: "/") }
    }

    /// "plan (2).md" for "plan.md" and 2, shortened where it would be too long. Number 1 gives the name unchanged.
    package static func numbered(_ name: String, _ number: Int) -> String {
        guard number > 1 else { return name }
        var stem = name.unicodeScalars[...]
        var ending = " (\(number))"
        if let dot = stem.lastIndex(of: "."), dot != stem.startIndex, stem[dot...].count <= 16 {
            ending += String(stem[dot...])
            stem = stem[..<dot]
        }
        while (String(stem) + ending).nativeBytes.count > 255 { stem = stem.dropLast() }
        return String(stem) + ending
    }
}
