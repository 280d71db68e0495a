import CLinux
import Glibc
import KineticsModel
import KineticsSystem

/// One container as it was at one instant, taken without its keys while its app runs.
///
/// Names are held still by the store's lock, and files that change in place by their own. Sealed files never change, so
/// they are only linked, and the app waits just while the others are copied. A database is caught as a crash would leave
/// it, journal and all, which SQLite recovers from.
struct ContainerSnapshot {
    private enum Entry {
        case folder(String)
        case end
        case file(String, held: String, modified: timespec)
    }

    /// Work in progress, and a slot whose key does not outlive this boot.
    private static let skipped: [String] = ["staging", "background"]

    private let holding: Descriptor
    private var entries: [Entry] = []
    private var changeable: [(file: Descriptor, held: String)] = []

    /// `holding` is an empty folder on the same file system.
    init(of container: Descriptor, holding: Descriptor) throws {
        self.holding = holding
        try Files.makeFolder(container.shortPath + "/staging")
        try Files.openFolder("staging", in: container).locked(exclusively: true) {
            try collect(container, skipping: Self.skipped)
            defer { changeable = [] }
            for (file, _) in changeable { try systemCall("lock a file") { flock(file.number, LOCK_SH) } }
            for (file, held) in changeable { try copy(file, as: held) }
        }
    }

    func write(to archive: ArchiveWriter, checkCancellation: () throws -> Void) throws {
        for entry in entries {
            switch entry {
            case .folder(let name): try archive.beginFolder(name)
            case .end: try archive.endFolder()
            case .file(let name, let held, let modified):
                try archive.addFile(
                    name, from: Files.open(held, O_RDONLY, in: holding), modified: modified,
                    checkCancellation: checkCancellation)
                try Files.remove(held, in: holding)
            }
        }
    }

    private mutating func collect(_ folder: Descriptor, skipping skipped: [String] = []) throws {
        for name in try Files.list(".", in: folder) where !skipped.contains(name) && !name.hasPrefix(".partial-") {
            guard let status = try Files.status(name, in: folder, followLinks: false),
                status.isFolder || status.isRegularFile
            else { continue }
            guard status.isRegularFile else {
                entries.append(.folder(name))
                try collect(Files.open(name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, in: folder))
                entries.append(.end)
                continue
            }
            let (file, held) = (
                try Files.open(name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, in: folder), String(entries.count)
            )
            entries.append(.file(name, held: held, modified: status.raw.st_mtim))
            if try FileHeader.changesInPlace(file) {
                changeable.append((file, held))
            } else if linkat(folder.number, try name.cString(), holding.number, held, 0) != 0 {
                try copy(file, as: held)
            }
        }
    }

    private func copy(_ file: Descriptor, as name: String) throws {
        let target = try Files.open(name, O_WRONLY | O_CREAT | O_EXCL, in: holding)
        var block = [UInt8](repeating: 0, count: 256 << 10)
        while case let count = try block.withUnsafeMutableBytes(file.readSome), count > 0 {
            try block.withUnsafeBytes { try target.write(UnsafeRawBufferPointer(rebasing: $0[..<count])) }
        }
    }
}
