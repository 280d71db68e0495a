import CLinux
import Glibc
import KineticsCatalog
import KineticsModel
import KineticsSystem

/// The file system inside a sandbox. All that it shows has the path that it has outside, unless a mount says otherwise.
package struct Layout: Sendable {
    package enum Mount: Sendable {
        case readable(String)
        case writable(String)
        /// A path of the user's, which something else may be changing. It is left out while it is not there.
        case given(String, isWritable: Bool)
        /// A read-only file or folder under another name.
        case moved(String, to: String)
        case device(String)
        /// An empty folder in memory, which goes with the sandbox.
        case scratch(String)

        var path: String {
            switch self {
            case .readable(let path), .writable(let path), .given(let path, _): path
            case .moved(_, let path), .device(let path), .scratch(let path): path
            }
        }

        /// Whether it shows the links that are there outside.
        var isOfHost: Bool {
            if case .scratch = self { false } else { true }
        }

        func write(to options: inout Options) throws {
            switch self {
            case .readable(let path): options.add(["--ro-bind", path, path])
            case .writable(let path): options.add(["--bind", path, path])
            case .moved(let source, let path): options.add(["--ro-bind", source, path])
            case .device(let path): options.add(["--dev-bind", path, path])
            case .scratch(let path): options.add(["--tmpfs", path])
            case .given(let path, let isWritable):
                guard let opened = try ignoring(ENOENT, body: { try Files.open(path, AK_O_PATH) }) else { return }
                // What is mounted is this very file, so no link that is put in its way later can lead elsewhere.
                guard try Files.readLink(opened.shortPath) == path else {
                    throw AppKineticsError(
                        .launchFailed,
                        "\(path.quoted) has come to lead elsewhere since it was checked. Restart the app.")
                }
                options.add(isWritable ? "--bind-fd" : "--ro-bind-fd", passing: opened, path)
            }
        }
    }

    /// Where `appkinetics` is inside.
    package static let commandFolder: String = "/run/appkinetics-bin"

    private var mounts: [Mount] = []
    private var links: [PathTrail.Link] = []

    /// It reads the disk.
    init(showing view: SandboxView) {
        for folder in SystemFolders.all { add(folder, as: Mount.readable) }
        mounts += view.places.masked.map(Mount.scratch)
        for folder in ["/tmp", UserFolders.runtime, UserFolders.home].compactMap({ $0 }) { addScratch(folder) }
        links += view.codeLinks + (view.readable + view.writable).flatMap(\.links)
        let readable = [view.codePlace].compactMap { $0 } + view.readable.map(\.destination)
        mounts += readable.map { .given($0, isWritable: false) }
        mounts += view.writable.map { .given($0.destination, isWritable: true) }
        addProduct()
        if view.allowances.contains(.network) { add("/etc/resolv.conf", as: Mount.readable) }
        if view.allowances.contains(.wayland) { addDisplay() }
        if view.allowances.contains(.gpu) { addGraphics() }
    }

    /// Shows what a path leads to, and the links on the way.
    package mutating func add(_ path: String, as mount: (String) -> Mount) {
        let trail = PathTrail(path)
        guard Files.exists(trail.destination) else { return }
        links += trail.links
        mounts.append(mount(trail.destination))
    }

    func write(to options: inout Options) throws {
        // Through a writable /proc, the app could change the memory of the process whose end is to end the sandbox.
        options.add(["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"])
        // Outer mounts come first, or they would cover the inner ones. Of two at one path, the later counts.
        let ordered = mounts.sorted { $0.path.utf8.count < $1.path.utf8.count }
        for mount in ordered { try mount.write(to: &options) }
        var made: Set<PathTrail.Link> = []
        for link in links where ordered.last(where: { Path.isWithin(link.path, $0.path) })?.isOfHost != true {
            if made.insert(link).inserted { options.add(["--symlink", link.target, link.path]) }
        }
        options.add(["--remount-ro", "/"])
    }

    /// A system account's home may be one of the system's folders, or the root.
    private mutating func addScratch(_ path: String) {
        let trail = PathTrail(path)
        let isInSystems = SystemFolders.contain(trail.destination)
        guard !isInSystems, !["/", "/proc", "/dev"].contains(trail.destination) else { return }
        links += trail.links
        mounts.append(.scratch(trail.destination))
    }

    /// The command line and the C library, which may be installed in the user's home.
    private mutating func addProduct() {
        guard let program = Path.sibling(named: "appkinetics").map(PathTrail.init)?.destination else { return }
        mounts.append(.moved(program, to: Self.commandFolder + "/appkinetics"))
        let folder = Path.parent(of: program)
        for library in [folder, folder + "/../lib"] { add(library + "/libappkinetics.so.0", as: Mount.readable) }
    }

    private mutating func addDisplay() {
        let socket = Path.absolute(Environment["WAYLAND_DISPLAY"] ?? "wayland-0", from: UserFolders.runtime)
        guard let status = try? Files.status(socket), status.raw.st_mode & S_IFMT == S_IFSOCK else { return }
        add(socket, as: Mount.readable)
    }

    /// The nodes that render and compute, without those that control a screen. Drivers find their devices through /sys.
    private mutating func addGraphics() {
        for (folder, prefix) in [("/dev/dri", "renderD"), ("/dev", "nvidia"), ("/dev", "kfd")] {
            let names = ((try? Files.list(folder)) ?? []).filter { $0.hasPrefix(prefix) && $0 != "nvidia-modeset" }
            mounts += names.map { .device("\(folder)/\($0)") }
        }
        for folder in ["/sys/dev/char", "/sys/devices", "/sys/class", "/sys/bus"] { add(folder, as: Mount.readable) }
    }
}
