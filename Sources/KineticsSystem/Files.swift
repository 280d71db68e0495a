import CLinux
import Glibc
import KineticsModel

/// The ordinary file system. A relative path starts at `folder` where one is given.
package enum Files {
    package static func open(
        _ path: String, _ flags: Int32, mode: mode_t = 0o600, in folder: Descriptor? = nil, calling name: String? = nil
    ) throws -> Descriptor {
        let native = try path.cString()
        let number = try systemCall("open \(path.quoted)") {
            openat(folder.at, native, flags | O_CLOEXEC | O_NOCTTY, mode)
        }
        let file = Descriptor(number, name: name ?? path.quoted)
        let mayBeNew = flags & O_CREAT != 0 || flags & AK_O_TMPFILE == AK_O_TMPFILE
        // The umask may narrow what others can do, but the owner must be able to use the file again.
        if mayBeNew {
            let given = try file.status().raw.st_mode
            if given & 0o600 != 0o600 { fchmod(number, given & 0o777 | 0o600) }
        }
        return file
    }

    package static func openFolder(_ path: String, in folder: Descriptor? = nil) throws -> Descriptor {
        try open(path, O_RDONLY | O_DIRECTORY, in: folder)
    }

    /// Opens for reading without waiting on a pipe, and refuses all but regular files.
    package static func openRegularFile(_ path: String, in folder: Descriptor? = nil) throws -> Descriptor {
        let file = try open(path, O_RDONLY | O_NONBLOCK, in: folder)
        guard try file.status().isRegularFile else {
            throw AppKineticsError(
                .invalidPath, "\(path.quoted) is not a regular file. Name a file, or an archive of a folder.")
        }
        return file
    }

    /// For an entry that an app may have put there. It follows no link, and waits on no pipe.
    package static func openEntry(_ name: String, _ flags: Int32 = O_RDONLY, in folder: Descriptor? = nil) throws
        -> Descriptor
    {
        try open(name, flags | O_NOFOLLOW | O_NONBLOCK, in: folder)
    }

    /// A file with no name in `folder`, which goes away with its last descriptor.
    package static func openUnnamed(in folder: Descriptor) throws -> Descriptor {
        let subject = "a temporary file in \(folder.name)"
        do {
            return try open(".", AK_O_TMPFILE | O_RDWR, in: folder, calling: subject)
        } catch let error as AppKineticsError where error.systemCode != EOPNOTSUPP {
            throw AppKineticsError(errno: error.systemCode, "make \(subject)")
        } catch {
            // This file system has no unnamed files.
        }
        let name = temporaryName()
        let file = try open(name, O_RDWR | O_CREAT | O_EXCL, in: folder, calling: subject)
        try remove(name, in: folder)
        return file
    }

    /// Nil where nothing is there.
    package static func status(_ path: String, in folder: Descriptor? = nil, followLinks: Bool = true) throws
        -> FileStatus?
    {
        let native = try path.cString()
        var raw = stat()
        return try ignoring(ENOENT, ENOTDIR) {
            try systemCall("examine \(path.quoted)") {
                fstatat(folder.at, native, &raw, followLinks ? 0 : AT_SYMLINK_NOFOLLOW)
            }
            return FileStatus(raw)
        }
    }

    /// It also returns false if the path cannot be examined. Use `isPresent` before anything that would replace or skip
    /// data.
    package static func exists(_ path: String) -> Bool { (try? status(path)) != nil }

    package static func isPresent(_ path: String) throws -> Bool { try status(path) != nil }

    package static func isExecutable(_ path: String) -> Bool {
        (try? status(path))?.isRegularFile == true && (try? access(path.cString(), X_OK)) == 0
    }

    package static func isMemoryBacked(_ path: String) -> Bool { (try? ak_is_memory_backed(path.cString())) == 1 }

    package static func read(_ path: String, in folder: Descriptor? = nil, limit: Int) throws -> [UInt8] {
        try open(path, O_RDONLY, in: folder).readToEnd(limit: limit)
    }

    package static func rename(_ path: String, to target: String, in folder: Descriptor? = nil) throws {
        let old = try path.cString()
        let new = try target.cString()
        try systemCall("rename \(path.quoted)") { renameat(folder.at, old, folder.at, new) }
    }

    /// Whether the two folders are on one mount of one file system, so that a rename can go from one to the other.
    package static func canRename(from folder: Descriptor, to other: Descriptor) throws -> Bool {
        guard try folder.status().raw.st_dev == other.status().raw.st_dev else { return false }
        // Renaming "." always fails and changes nothing, but the kernel compares the mounts first and reports EXDEV if
        // they differ.
        return renameat(folder.number, ".", other.number, ".") == 0 || errno != EXDEV
    }

    /// A folder that may be written but not read cannot be opened to be synced, and is passed over.
    package static func syncFolder(_ path: String, in folder: Descriptor? = nil) throws {
        try ignoring(EACCES) { try openFolder(path, in: folder) }?.sync()
    }

    /// Makes a folder and its missing parents, and syncs what it has made.
    package static func makeFolder(_ path: String, mode: mode_t = 0o700) throws {
        if try status(path)?.isFolder == true { return }
        let parent = Path.parent(of: path)
        if parent != path { try makeFolder(parent, mode: mode) }
        _ = try ignoring(EEXIST) { try makeOneFolder(path, mode: mode) }
        try checkIsNoBrokenLink(path)
        try syncFolder(parent)
    }

    /// Makes a folder that its owner can use whatever the umask is. Nothing is synced.
    package static func makeOneFolder(_ path: String, mode: mode_t = 0o700, in folder: Descriptor? = nil) throws {
        let native = try path.cString()
        try systemCall("make the folder \(path.quoted)") { mkdirat(folder.at, native, mode) }
        var made = stat()
        if fstatat(folder.at, native, &made, AT_SYMLINK_NOFOLLOW) == 0, made.st_mode & 0o700 != 0o700 {
            fchmodat(folder.at, native, made.st_mode & 0o777 | 0o700, AT_SYMLINK_NOFOLLOW)
        }
    }

    /// Makes a folder that only this user can enter, or checks and tightens the one that is there.
    package static func makePrivateFolder(_ path: String) throws {
        try makeFolder(path)
        let folder = try openFolder(path)
        let status = try folder.status().raw
        guard status.st_uid == geteuid() else {
            throw AppKineticsError(
                .permissionDenied, "\(path.quoted) belongs to another user. Use a folder of your own.")
        }
        guard status.st_mode & 0o777 != 0o700 else { return }
        try systemCall("protect \(path.quoted)") { fchmod(folder.number, 0o700) }
    }

    /// Checks, without changing anything, that files could be made in a folder that may not exist yet.
    package static func checkWritableFolder(_ path: String) throws {
        let parent = Path.parent(of: path)
        if try status(path) == nil, parent != path {
            try checkWritableFolder(parent)
        } else {
            let native = try (path + "/").cString()
            try systemCall("write into \(path.quoted)") { access(native, W_OK | X_OK) }
        }
    }

    /// Makes a private folder with a fresh name.
    package static func makeTemporaryFolder(in parent: String = Environment["TMPDIR"] ?? "/tmp", prefix: String) throws
        -> String
    {
        let path = "\(parent)/\(prefix)\(randomBytes(6).hex)"
        try makeOneFolder(path)
        return path
    }

    /// The names in a folder, in byte order.
    package static func list(_ path: String, in folder: Descriptor? = nil) throws -> [String] {
        let opened = try openFolder(path, in: folder)
        let copy = try systemCall("list \(path.quoted)") { fcntl(opened.number, F_DUPFD_CLOEXEC, 0) }
        guard let stream = fdopendir(copy) else {
            defer { close(copy) }
            throw AppKineticsError(errno: errno, "list \(path.quoted)")
        }
        defer { closedir(stream) }
        var names: [String] = []
        while true {
            errno = 0
            guard let entry = readdir(stream) else { break }
            let start = UnsafeRawPointer(entry) + (MemoryLayout<dirent>.offset(of: \.d_name) ?? 0)
            let name = String(native: start.assumingMemoryBound(to: CChar.self))
            if name != "." && name != ".." { names.append(name) }
        }
        guard errno == 0 else { throw AppKineticsError(errno: errno, "list \(path.quoted)") }
        return names.sorted { $0.utf8.lexicographicallyPrecedes($1.utf8) }
    }

    /// Removes a file, or a folder with all in it, without following links. What is already gone is no error.
    package static func remove(_ path: String, in folder: Descriptor? = nil) throws {
        try FileTree.remove(path, in: folder)
    }

    package static func makeLink(_ path: String, to target: String) throws {
        let native = try path.cString()
        let named = try target.cString()
        try systemCall("make the link \(path.quoted)") { symlink(named, native) }
    }

    /// What a link finally names, whether or not that is there. Any other path is its own destination.
    package static func destination(of path: String) throws -> String {
        var current = path
        for _ in 0..<mostLinksInARow {
            guard try status(current, followLinks: false)?.isLink == true else { return current }
            let target = try readLink(current)
            current = Path.isAbsolute(target) ? target : "\(Path.parent(of: current))/\(target)"
        }
        throw AppKineticsError(errno: ELOOP, "follow the link \(path.quoted)")
    }

    package static func isBrokenLink(_ path: String) throws -> Bool {
        try status(path) == nil && status(path, followLinks: false)?.isLink == true
    }

    /// Throws if the path is a broken link. Its target may be on a disk that is not mounted, and that must never be
    /// taken for the absence of data.
    package static func checkIsNoBrokenLink(_ path: String, calling subject: String? = nil) throws {
        guard try isBrokenLink(path) else { return }
        throw AppKineticsError(
            .ioError,
            "\(subject ?? path.quoted) is a link to \(try readLink(path).quoted), which is not there. Mount its disk, or mend or remove the link."
        )
    }

    package static func readLink(_ path: String) throws -> String {
        let native = try path.cString()
        var target = [CChar](repeating: 0, count: Int(PATH_MAX) + 1)
        try systemCall("read the link \(path.quoted)") { readlink(native, &target, Int(PATH_MAX)) }
        return String(native: target)
    }

    package static func temporaryName() -> String { temporaryPrefix + randomBytes(8).hex }

    /// Removes what killed writers left in a folder. Call it under the lock that keeps other writers out.
    package static func removeTemporaries(in folder: Descriptor) throws {
        for name in try list(".", in: folder) where name.hasPrefix(temporaryPrefix) { try remove(name, in: folder) }
    }

    package static let temporaryPrefix: String = ".partial-"
    /// The kernel follows no more links than this either.
    private static let mostLinksInARow: Int = 40
}

extension Descriptor? {
    var at: Int32 { self?.number ?? AT_FDCWD }
}

/// Bytes from the kernel's generator, which cannot fail once the machine has booted.
package func randomBytes(_ count: Int) -> [UInt8] {
    [UInt8](unsafeUninitializedCapacity: count) { buffer, filled in
        while let base = buffer.baseAddress, filled < count {
            let result = getrandom(base + filled, count - filled, 0)
            precondition(result >= 0 || errno == EINTR, "The kernel has no getrandom, so no key can be made safely.")
            filled += max(0, result)
        }
    }
}
