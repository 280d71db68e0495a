import Glibc
import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// What the folders of installed app files held at one moment. Making one reads disks that may hang.
struct DropInScan: Sendable {
    struct File: Sendable {
        let path: String
        let content: Result<AppDescription, AppKineticsError>
    }

    /// Longer than an editor leaves a file missing while it saves it.
    private static let secondLook: useconds_t = 200_000

    /// The best first.
    private(set) var files: [File] = []
    /// Those of the registered files that are no longer there.
    private(set) var gone: Set<String> = []
    private(set) var troubles: [DropInTrouble] = []
    /// Readable after any later change. Nil where the kernel has no watch to spare.
    let events: Descriptor?

    /// `registered` are the files that apps follow now. They count even outside `folders`, since one broker may have
    /// been started with other folders than the last.
    init(of folders: [String], registered: [String]) {
        let watched = (folders + registered.map(Path.parent)).map(Self.nearestFolder)
        events = try? Descriptor.events(ofFolders: Array(Set(watched)))
        events?.closeOnWorker()
        if registered.contains(where: Self.isGone) { usleep(Self.secondLook) }
        gone = Set(registered.filter(Self.isGone))
        var seen = gone
        var paths = (registered + folders.flatMap { list($0) }).filter { seen.insert($0).inserted }
        if paths.count > Limits.dropIns {
            let message =
                "Only \(Limits.dropIns) installed app files are read, and \(paths[Limits.dropIns].quoted) is not."
            troubles.append(DropInTrouble(isFault: true, message: message, fix: "Remove some of their packages."))
            paths.removeLast(paths.count - Limits.dropIns)
        }
        for path in paths {
            do {
                if let file = try Self.read(path) { files.append(File(path: path, content: .success(file.app))) }
            } catch {
                files.append(File(path: path, content: .failure(AppKineticsError(wrapping: error))))
            }
        }
    }

    private static func nearestFolder(to path: String) -> String {
        path == "/" || access(path, R_OK | X_OK) == 0 ? path : nearestFolder(to: Path.parent(of: path))
    }

    /// A file that cannot be examined may well be there.
    private static func isGone(_ path: String) -> Bool { (try? Files.isPresent(path)) == false }

    private mutating func list(_ folder: String) -> [String] {
        do {
            let names = try ignoring(ENOENT, ENOTDIR) { try Files.list(folder) } ?? []
            return names.filter { $0.hasSuffix(".json") && !$0.hasPrefix(".") }.map { "\(folder)/\($0)" }
        } catch {
            // Another user's folder may be among them, and is of no concern unless it has app files.
            if Files.exists(folder) {
                troubles.append(
                    DropInTrouble(isFault: true, message: "\(error)", fix: "chmod a+rx \(folder.shellWord)"))
            }
            return []
        }
    }

    /// Nil for a service definition, which may lie beside the app file that names it.
    private static func read(_ path: String) throws -> AppFile? {
        let file = try Files.openRegularFile(path)
        let bytes = try file.readToEnd(limit: Limits.documentBytes)
        guard DocumentKind(of: bytes) != .definition else { return nil }
        try checkOwner(of: path, file.status())
        // The path may lead elsewhere by now.
        let folder = Path.parent(of: try Files.readLink(file.shortPath))
        let app = try AppFile.read(bytes, source: path.quoted, in: folder)
        for other in [Path.parent(of: path), folder] + app.definitionFiles {
            if let status = try Files.status(other) { try checkOwner(of: other, status) }
        }
        return app
    }

    /// An approved app follows its file without a prompt.
    private static func checkOwner(of path: String, _ status: FileStatus) throws {
        guard ![0, geteuid()].contains(status.raw.st_uid) || status.raw.st_mode & S_IWOTH != 0 else { return }
        throw AppKineticsError(
            .permissionDenied,
            "Another user could change \(path.quoted). It must belong to root or to you, and others may not write it.")
    }
}
