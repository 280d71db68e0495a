import Glibc
import KineticsSystem

/// What no sandbox may be given, on this machine and for this user. Making one reads the disk.
package struct GuardedPlaces: Sendable {
    struct Place: Sendable {
        let trail: PathTrail
        /// What errors call it.
        let name: String

        init(_ path: String, _ name: String) {
            trail = PathTrail(path)
            self.name = name
        }

        func overlaps(_ path: String) -> Bool {
            Path.isWithin(path, trail.destination) || Path.isWithin(trail.destination, path)
        }
    }

    /// The user's home folder, which no app's program brings along.
    package let userFolder: PathTrail?
    /// These may be neither read nor written.
    private var hidden: [Place] = []
    /// Whoever writes these decides what other programs run.
    private var fixed: [Place] = []

    package init(of home: Home) throws {
        userFolder = UserFolders.home.map(PathTrail.init)
        // Another home than the one in use may be running too.
        for each in [home] + (home.root == nil ? [] : [try? Home.real()].compactMap { $0 }) { addFolders(of: each) }
        hide([try home.volatileFolder()], as: "the broker's private folder")
        hide([UserFolders.runtime, "/run/user"], as: "the runtime folder")
        hide(["/run/dbus", "/run/systemd", "/tmp/.X11-unix", "/tmp/.ICE-unix"], as: "the sockets of your session")
        hide(["/proc", "/dev"], as: "processes and devices")

        fix(SystemFolders.all + ["/sys"], as: "the system's own files")
        fix(UserFolders.dropIns, as: "installed app files")
        fix((Environment["PATH"] ?? "").fields(separatedBy: ":").filter(Path.isAbsolute), as: "programs on your PATH")
        let programs = ProcessID.ownExecutable.map(Path.parent)
        fix([programs, programs.map { $0 + "/../lib/libappkinetics.so.0" }], as: "the programs of AppKinetics")
        let prompters = ["APPKINETICS_ASKPASS", "APPKINETICS_PINENTRY"].map { Environment[$0].flatMap(Path.program) }
        fix(prompters, as: "the program that asks for the password")
        fix(
            [".local/bin", ".local/lib"].map { name in UserFolders.home.map { "\($0)/\(name)" } },
            as: "your own programs")
        let startUp = ["systemd", "environment.d", "autostart"].map { name in
            UserFolders.configuration.map { "\($0)/\(name)" }
        }
        let profiles = [".profile", ".bash_profile", ".bashrc", ".zshrc"].map { name in
            UserFolders.home.map { "\($0)/\(name)" }
        }
        fix(startUp + profiles + [UserFolders.data.map { $0 + "/systemd" }], as: "what starts with your session")
    }

    /// Those that a sandbox must not see even where they lie in one of the system's folders.
    package var masked: [String] {
        let paths = hidden.map(\.trail.destination) + [userFolder?.destination].compactMap { $0 }
        return paths.filter { SystemFolders.contain($0) && !SystemFolders.all.contains($0) && Files.exists($0) }
    }

    /// Whether every sandbox sees this resolved path, as part of the system.
    func isShownToAll(_ path: String) -> Bool {
        SystemFolders.contain(path) && !masked.contains { Path.isWithin(path, $0) }
    }

    /// Whether a folder is too much to be one app's own, as the user's home is.
    func isTooWide(_ path: String) -> Bool {
        exposed(byReading: path) != nil || userFolder.map { Path.isWithin($0.destination, path) } == true
    }

    /// The first link on the way that a sandboxed app could have made at some time.
    func doubtfulLink(on trail: PathTrail) -> String? {
        trail.links.map(\.path).first { link in
            let isOwn = (try? Files.status(link, followLinks: false))?.raw.st_uid == geteuid()
            return isOwn && exposed(byWriting: Path.parent(of: link)) == nil
        }
    }

    /// What reading this resolved path would expose.
    func exposed(byReading path: String) -> Place? { hidden.first { $0.overlaps(path) } }

    func exposed(byWriting path: String) -> Place? {
        (hidden + fixed).first { $0.overlaps(path) || $0.trail.canBeDiverted(from: path) }
    }

    /// A container, or its files, may be a link to another disk.
    private mutating func addFolders(of home: Home) {
        hide([home.run], as: "the broker's sockets")
        let containers = ((try? Files.list(home.containers)) ?? []).map(home.container)
        let links = containers.filter { (try? Files.readLink($0)) != nil }
        hide([home.data, home.containers, home.registry] + home.keyrings + links, as: "the keys and data of your apps")
        // A sandboxed app can make such a link too, so it counts only where it leads to a container's files.
        let roots = containers.map { $0 + "/files" }.filter {
            (try? Files.readLink($0)) != nil && Files.exists($0 + "/.id")
        }
        hide(roots, as: "the data of an app")
    }

    private mutating func hide(_ paths: [String], as name: String) { hidden += paths.map { Place($0, name) } }

    private mutating func fix(_ paths: [String?], as name: String) {
        fixed += paths.compactMap { $0 }.map { Place($0, name) }
    }
}
