import CLinux
import Glibc
import KineticsModel

/// A file that is being written and is not in place yet. Every file that is made or replaced whole goes through one of
/// these.
///
/// It has no name until `commit`, so a failure, a kill or a power cut leaves nothing of it. It has a hidden name in two
/// cases: between the two calls that it takes to replace a file, and on a file system without unnamed files. The next
/// file that needs the hidden name in that folder clears what a kill left under it.
package final class PendingFile {
    private static let usualHiddenName: String = Files.temporaryPrefix + "appkinetics"

    package let descriptor: Descriptor
    private let folder: Descriptor
    private var hiddenName: String?

    /// `folder` is on the file system where the file will lie, and `subject` is what errors call the file.
    package init(in folder: Descriptor, mode: mode_t = 0o600, calling subject: String) throws {
        self.folder = folder
        do {
            let unnamed = try ignoring(EOPNOTSUPP) {
                try Files.open(".", AK_O_TMPFILE | O_RDWR, mode: mode, in: folder, calling: subject)
            }
            if let unnamed {
                descriptor = unnamed
            } else {
                let (name, file) = try Self.makeHidden(in: folder, mode: mode, calling: subject)
                descriptor = file
                hiddenName = name
            }
        } catch let error as AppKineticsError {
            throw AppKineticsError(errno: error.systemCode, "write \(subject)")
        }
    }

    deinit {
        if let hiddenName { try? Files.remove(hiddenName, in: folder) }
    }

    /// Puts the file on the disk under `name`. It cannot be cancelled once `checkCancellation` has returned.
    package func commit(as name: String, replacing: Bool, checkCancellation: () throws -> Void = {}) throws {
        try descriptor.sync()
        try checkCancellation()
        try place(as: name, in: folder, replacing: replacing)
        try Files.syncFolder(".", in: folder)
    }

    /// The one step of `commit` that others can see, for a caller that syncs the file and the folder itself.
    package func place(as name: String, in target: Descriptor, replacing: Bool) throws {
        do {
            if hiddenName == nil {
                if try link(as: name, in: target) { return }
                guard replacing else { throw AppKineticsError(errno: EEXIST, "write") }
                try takeHiddenName()
            }
            if let hiddenName { try rename(hiddenName, to: name, in: target, replacing: replacing) }
        } catch let error as AppKineticsError {
            throw AppKineticsError(errno: error.systemCode, "write \(descriptor.name)")
        }
        hiddenName = nil
        flock(descriptor.number, LOCK_UN)
    }

    /// Removes a file unless a living process holds its lock.
    package static func removeIfAbandoned(_ name: String, in folder: Descriptor) {
        guard let file = try? Files.open(name, O_RDWR | O_NOFOLLOW | O_NONBLOCK, in: folder),
            (try? claim(file, named: name, in: folder)) == true
        else { return }
        withExtendedLifetime(file) { try? Files.remove(name, in: folder) }
    }

    /// False where the name is taken.
    private func link(as name: String, in target: Descriptor) throws -> Bool {
        let native = try name.cString()
        return try ignoring(EEXIST) {
            try systemCall("link") { linkat(AT_FDCWD, descriptor.shortPath, target.number, native, AT_SYMLINK_FOLLOW) }
        } != nil
    }

    /// Linux cannot link a file onto a name that is taken, so the file must have another to be renamed from.
    private func takeHiddenName() throws {
        try descriptor.lock(wait: true)
        Self.removeIfAbandoned(Self.usualHiddenName, in: folder)
        var name = Self.usualHiddenName
        while try !link(as: name, in: folder) { name = Files.temporaryName() }
        hiddenName = name
    }

    private func rename(_ old: String, to name: String, in target: Descriptor, replacing: Bool) throws {
        let native = try name.cString()
        if !replacing {
            let renamed = try ignoring(EINVAL) {
                try systemCall("rename") { ak_rename_no_replace(folder.number, old, target.number, native) }
            }
            if renamed != nil { return }
            // NFS does not support RENAME_NOREPLACE, so there the name is checked first.
            guard try Files.status(name, in: target, followLinks: false) == nil else {
                throw AppKineticsError(errno: EEXIST, "rename")
            }
        }
        try systemCall("rename") { renameat(folder.number, old, target.number, native) }
    }

    private static func makeHidden(in folder: Descriptor, mode: mode_t, calling subject: String) throws -> (
        name: String, file: Descriptor
    ) {
        removeIfAbandoned(usualHiddenName, in: folder)
        var name = usualHiddenName
        while true {
            let file = try ignoring(EEXIST) {
                try Files.open(name, O_RDWR | O_CREAT | O_EXCL, mode: mode, in: folder, calling: subject)
            }
            // Until the file is locked, another process may remove it as abandoned. Then a new name is tried.
            if let file, try claim(file, named: name, in: folder) { return (name, file) }
            name = Files.temporaryName()
        }
    }

    /// Whether the file's lock could be taken while it still had the name.
    private static func claim(_ file: Descriptor, named name: String, in folder: Descriptor) throws -> Bool {
        guard try file.lock(wait: false) else { return false }
        return try Files.status(name, in: folder, followLinks: false)?.isSameFile(as: file.status()) == true
    }
}

extension Files {
    /// Makes a file of what `fill` writes. Success means that it is on the disk, and anything else leaves what was
    /// there. With `replacing`, a link stands for the file that it names.
    package static func write(
        to path: String, replacing: Bool, mode: mode_t = 0o600, checkCancellation: () throws -> Void = {},
        _ fill: (Descriptor) throws -> Void
    ) throws {
        let target = replacing ? try destination(of: path) : path
        let folder = try open(Path.parent(of: target), AK_O_PATH | O_DIRECTORY)
        let file = try PendingFile(in: folder, mode: mode, calling: path.quoted)
        try fill(file.descriptor)
        try file.commit(as: Path.name(of: target), replacing: replacing, checkCancellation: checkCancellation)
    }

    package static func replace(_ path: String, with contents: [UInt8], mode: mode_t = 0o600) throws {
        try write(to: path, replacing: true, mode: mode) { try $0.write(contents) }
    }

    /// Replaces the entry itself, even if it is a link. That is for folders which an app can write.
    package static func replace(_ name: String, in folder: Descriptor, with contents: [UInt8]) throws {
        let file = try PendingFile(in: folder, calling: "\(name.quoted) in \(folder.name)")
        try file.descriptor.write(contents)
        try file.commit(as: name, replacing: true)
    }
}
