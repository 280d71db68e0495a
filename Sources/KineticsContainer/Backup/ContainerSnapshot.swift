import Glibc
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// One container as it was at one instant, taken without its keys while its app runs.
///
/// The store's lock keeps names from changing, and each file that changes in place is kept from changing by its own
/// lock. Sealed files never change, so they are only held open, and the app waits just while the others are copied. A
/// database is caught as a crash would leave it, journal and all, which SQLite recovers from. The copies go to an
/// unnamed file, so a kill leaves nothing behind.
struct ContainerSnapshot {
    /// Who can have made what lies in the container.
    enum Trust {
        /// The user, so a link in the container's own folder stands for what it names.
        case trusted
        /// The user or a confined app, so a link stops the backup.
        case confined
        /// A sandboxed app, which must not be able to stop a backup. What cannot be its data is left out.
        case sandboxed
    }

    private enum Entry {
        case folder(String)
        case end
        case file(String, Contents)
    }

    private struct Contents {
        let source: Descriptor
        let bytes: Range<Int>
        let modified: timespec
    }

    /// Staging holds only unfinished work, and the key to the background slot is lost when the machine restarts.
    private static let skippedAtTop: [String] = [ContainerFolder.stagingName, "background"]
    private static let skipped: [String] = [ContainerFolder.innerStagingName, "lost+found"]

    /// How many links, and folders deeper than any app's, have been left out.
    private(set) var strays: Int = 0
    private let spillFolder: String
    private let trust: Trust
    private var budget: CopyBudget = CopyBudget()
    /// Half of the descriptors are left for the files that change in place, which must all be open at once.
    private let mostHeldOpen: Int = DescriptorLimit.current / 2
    private var spill: Descriptor?
    private var entries: [Entry] = []
    private var changeable: [Int] = []

    /// Copies go to a file without a name in `spillFolder`.
    init(
        of path: String, trust: Trust, spillingInto spillFolder: String, checkCancellation: () throws -> Void
    ) throws {
        self.spillFolder = spillFolder
        self.trust = trust
        try capture(path, checkCancellation: checkCancellation)
        // The app could cut a file short while it is being written out, which would spoil the whole backup.
        if trust == .sandboxed { try copy(entries.indices, checkCancellation: checkCancellation) }
    }

    private mutating func capture(_ path: String, checkCancellation: () throws -> Void) throws {
        let container = try ContainerFolder(path, followingLinks: trust != .sandboxed)
        let verdict = trust == .sandboxed ? "" : "No backup was made: "
        var patience = Limits.homeLock
        // The wait has a deadline, because the app may be stopped or hostile, and no app can be wiped while the backup
        // holds the home's lock.
        func wait(until isLocked: () throws -> Bool) throws {
            let deadline = Instant.now + patience
            defer { patience = deadline - .now }
            while try !isLocked() {
                try checkCancellation()
                guard Instant.now < deadline else {
                    throw AppKineticsError(
                        .timedOut,
                        "\(verdict)\(Path.name(of: path)) has kept its files locked for \(Limits.homeLock.inSeconds). End its processes if they are stuck, and try again."
                    )
                }
                usleep(200)
            }
        }
        // Where the staging folder cannot be made, the app cannot change a name either.
        let staging =
            trust == .sandboxed
            ? try? container.staging() : try ignoring(EROFS, ENOSPC, EDQUOT, EACCES, body: container.staging)
        defer { withExtendedLifetime(staging) {} }
        try wait { try staging?.lock(wait: false) ?? true }
        try collect(container.descriptor, at: path, depth: 0, checkCancellation: checkCancellation)
        // All locks are taken before the first copy, so that the copies show one instant. Each is released when its
        // descriptor is closed.
        for case .file(_, let contents) in changeable.map({ entries[$0] }) {
            try wait { try container.locking.lock(contents.source, exclusively: false, wait: false) }
        }
        try copy(changeable, checkCancellation: checkCancellation)
    }

    func write(to archive: ArchiveWriter, checkCancellation: () throws -> Void) throws {
        for entry in entries {
            switch entry {
            case .folder(let name): try archive.beginFolder(name)
            case .end: try archive.endFolder()
            case .file(let name, let contents):
                try archive.addFile(
                    name, from: contents.source, bytes: contents.bytes, modified: contents.modified,
                    checkCancellation: checkCancellation)
            }
        }
    }

    private mutating func collect(
        _ folder: Descriptor, at path: String, depth: Int, checkCancellation: () throws -> Void
    ) throws {
        try checkCancellation()
        guard depth <= Archive.deepest - 3 else {
            try leaveOut("\(path.quoted) lies deeper than any app's folder")
            return
        }
        let flags = O_RDONLY | O_NONBLOCK | (depth == 0 && trust == .trusted ? 0 : O_NOFOLLOW)
        for name in try Files.list(".", in: folder) {
            let inner = "\(path)/\(name)"
            guard !name.hasPrefix(Files.temporaryPrefix), !Self.skipped.contains(name),
                depth > 0 || !Self.skippedAtTop.contains(name),
                let status = try Files.status(name, in: folder, followLinks: flags & O_NOFOLLOW == 0)
            else { continue }
            if status.isLink { try leaveOut("\(inner.quoted) is a link, which is not followed there") }
            guard status.isFolder || status.isRegularFile else { continue }
            let opened = try Files.open(name, flags, in: folder, calling: inner.quoted)
            if status.isFolder {
                entries.append(.folder(name))
                try collect(opened, at: inner, depth: depth + 1, checkCancellation: checkCancellation)
                entries.append(.end)
            } else {
                try add(opened, as: name, checkCancellation: checkCancellation)
            }
        }
    }

    private mutating func add(_ file: Descriptor, as name: String, checkCancellation: () throws -> Void) throws {
        let status = try file.status()
        entries.append(.file(name, Contents(source: file, bytes: 0..<status.size, modified: status.raw.st_mtim)))
        if try FileHeader.changesInPlace(file) {
            changeable.append(entries.count - 1)
        } else if file.number > mostHeldOpen {
            try copy([entries.count - 1], checkCancellation: checkCancellation)
        }
    }

    /// Has each of these entries that is a file, and has not been copied yet, stand for a copy of it as it is now.
    private mutating func copy(_ indices: some Sequence<Int>, checkCancellation: () throws -> Void) throws {
        for index in indices {
            guard case .file(let name, let contents) = entries[index], contents.source !== spill else { continue }
            let status = try contents.source.status()
            guard trust != .sandboxed || (status.isRegularFile && budget.admits(status)) else {
                throw AppKineticsError(
                    .limitExceeded,
                    "\(contents.source.name) is far longer than the space that it takes, as no app's file is. Remove it."
                )
            }
            let file = try spill ?? Files.openUnnamed(in: Files.openFolder(spillFolder))
            spill = file
            let start = try file.status().size
            var block = [UInt8](repeating: 0, count: min(status.size, 256 << 10))
            var done = 0
            while done < status.size {
                try checkCancellation()
                let count = try block.withUnsafeMutableBytes { try contents.source.read(into: $0, at: done) }
                guard count > 0 else { break }
                try block[..<count].withUnsafeBytes { try file.write($0) }
                done += count
            }
            entries[index] = .file(
                name, Contents(source: file, bytes: start..<start + done, modified: contents.modified))
        }
    }

    private mutating func leaveOut(_ cause: String) throws {
        guard trust == .sandboxed else {
            throw AppKineticsError(
                .invalidPath, "No backup was made, as it would not be whole: \(cause). Move it out of the container.")
        }
        strays += 1
    }
}
