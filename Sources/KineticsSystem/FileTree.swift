import Glibc
import KineticsModel

/// Removes, copies and moves a file or a folder with all in it. Links are never followed.
package enum FileTree {
    /// A folder that is being emptied.
    private struct Level {
        let name: String
        let parent: FileStatus?
        var entries: [String]
    }

    /// A removal is tried this often, because an app that is being wiped may still add a few files meanwhile.
    private static let removalRounds: Int = 8

    /// What is already gone is no error.
    static func remove(_ path: String, in folder: Descriptor?) throws {
        for _ in 1..<removalRounds {
            if try ignoring(ENOTEMPTY, body: { try removeOnce(path, in: folder) }) != nil { return }
        }
        try removeOnce(path, in: folder)
    }

    /// Moves something to a free name, and syncs both ends. Where it cannot be renamed, as on overlayfs, it is copied.
    ///
    /// The target appears in one step. So if it exists already, an earlier move was interrupted, and only the source is
    /// left to remove.
    package static func move(_ path: String, to target: String) throws {
        guard let source = try Files.status(path, followLinks: false) else { return }
        let folder = Path.parent(of: target)
        if try Files.status(target, followLinks: false) == nil {
            if source.isLink {
                // A relative link would name something else from its new place.
                try Files.makeLink(target, to: Path.absolute(Files.destination(of: path)))
            } else if try ignoring(EXDEV, body: { try Files.rename(path, to: target) }) == nil {
                let unfinished = "\(folder)/\(Files.temporaryPrefix)move"
                try Files.remove(unfinished)
                try copy(path, to: unfinished)
                try Files.rename(unfinished, to: target)
            }
        }
        try Files.syncFolder(folder)
        try Files.remove(path)
        try Files.syncFolder(Path.parent(of: path))
    }

    /// Copies to a free name, and syncs the copy. Files are hard-linked where possible, so the caller must go on to
    /// remove either the original or the copy.
    package static func copy(_ path: String, to target: String) throws {
        guard let status = try Files.status(path, followLinks: false) else { return }
        if status.isLink {
            try Files.makeLink(target, to: Files.readLink(path))
        } else if status.isFolder {
            try Files.makeFolder(target)
            let source = try Files.open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW)
            let copied = try Files.openEntry(target, O_RDONLY | O_DIRECTORY)
            for name in try Files.list(".", in: source) {
                try copy("\(source.shortPath)/\(name)", to: "\(copied.shortPath)/\(name)")
            }
            try withExtendedLifetime(source) { try copied.sync() }
        } else if status.isRegularFile, link(try path.cString(), try target.cString()) != 0 {
            try Files.write(to: target, replacing: false) { file in
                try file.write(contentsOf: Files.open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK))
                futimens(file.number, [status.raw.st_atim, status.raw.st_mtim])
            }
        }
    }

    /// It holds one folder open at a time and climbs back through "..", so no depth is too great.
    private static func removeOnce(_ path: String, in start: Descriptor?) throws {
        guard var current = try unlinkOrEnter(path, in: start) else { return }
        var levels = [Level(name: path, parent: nil, entries: try Files.list(".", in: current))]
        while let level = levels.last {
            if let name = levels[levels.count - 1].entries.popLast() {
                guard let inner = try unlinkOrEnter(name, in: current) else { continue }
                levels.append(Level(name: name, parent: try current.status(), entries: try Files.list(".", in: inner)))
                current = inner
                continue
            }
            levels.removeLast()
            guard let expected = level.parent else { break }
            current = try Files.openFolder("..", in: current)
            // A folder that was moved meanwhile must not lead the removal somewhere else.
            guard try current.status().isSameFile(as: expected) else {
                throw AppKineticsError(errno: ENOTEMPTY, "remove \(path.quoted)")
            }
            try unlink(level.name, in: current, flags: AT_REMOVEDIR)
        }
        try unlink(path, in: start, flags: AT_REMOVEDIR)
    }

    /// Opens a folder, and removes anything else.
    private static func unlinkOrEnter(_ name: String, in folder: Descriptor?) throws -> Descriptor? {
        guard let status = try Files.status(name, in: folder, followLinks: false) else { return nil }
        guard status.isFolder else {
            try unlink(name, in: folder, flags: 0)
            return nil
        }
        if status.raw.st_mode & 0o700 != 0o700 { fchmodat(folder.at, try name.cString(), 0o700, AT_SYMLINK_NOFOLLOW) }
        return try ignoring(ENOENT) { try Files.open(name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, in: folder) }
    }

    private static func unlink(_ name: String, in folder: Descriptor?, flags: Int32) throws {
        let native = try name.cString()
        _ = try ignoring(ENOENT) { try systemCall("remove \(name.quoted)") { unlinkat(folder.at, native, flags) } }
    }
}
