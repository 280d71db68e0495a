import Glibc
import KineticsModel

/// Where one broker keeps its sockets and data.
package struct Home: Sendable {
    /// The folder that holds everything, or nil for the user's real home.
    package let root: String?
    package let run: String
    package private(set) var data: String

    package init(root: String) throws {
        let absolute = try Path.absolute(root)
        self.root = absolute
        run = absolute + "/run"
        data = absolute + "/data"
    }

    private init() throws {
        guard let share = UserFolders.data else {
            throw AppKineticsError(.invalidArgument, "This user has no home folder. Set HOME or APPKINETICS_HOME.")
        }
        root = nil
        run = UserFolders.runtime + "/appkinetics"
        data = share + "/appkinetics"
    }

    /// The user's real home, whatever `APPKINETICS_HOME` says.
    package static func real() throws -> Home { try Home() }

    /// The home at `root`, else the one that `APPKINETICS_HOME` names, else the user's real one.
    package static func locate(_ root: String? = nil) throws -> Home {
        try (root ?? Environment["APPKINETICS_HOME"]).map(Home.init(root:)) ?? Home()
    }

    /// The same home with the data folder that its broker uses, which this process's environment may not name.
    package func with(dataFolder: String) -> Home {
        var home = self
        home.data = dataFolder
        return home
    }

    package var appSocket: String { run + "/app/broker.sock" }
    package var adminSocket: String { run + "/admin/admin.sock" }
    /// It has a folder for each app whose program has run in a sandbox, which that sees in place of the app socket's.
    package var sandboxSockets: String { run + "/sandboxes" }
    package var containers: String { data + "/containers" }

    package func container(of bundleID: String) -> String { containers + "/" + bundleID }

    package func socket(ofSandboxed bundleID: String) -> String {
        "\(sandboxSockets)/\(bundleID)/\(Path.name(of: appSocket))"
    }

    package var keyrings: [String] { [data + "/keyring", data + "/keyring.copy"] }
    package var registry: String { data + "/registry.db" }

    /// The bundle IDs that have a container. Other entries of that folder, and empty ones, hold no app's data.
    package func containerNames() throws -> [String] {
        try Files.checkIsNoBrokenLink(containers)
        let names = try ignoring(ENOENT) { try Files.list(containers) } ?? []
        return try names.filter { name in
            guard (try? Identifier.checkBundleID(name)) != nil,
                let status = try Files.status(container(of: name), followLinks: false)
            else { return false }
            guard status.isFolder else { return status.isLink }
            // An app can take away the permission to look into its container.
            guard status.raw.st_mode & S_IRUSR != 0 else { return true }
            return try ignoring(ENOENT, body: { try Files.list(container(of: name)) })?.isEmpty == false
        }
    }

    /// A private folder for what must never reach the disk. The same one is found again until the machine restarts.
    package func volatileFolder() throws -> String {
        let preferred = run + "/private"
        try Files.makePrivateFolder(preferred)
        if Files.isMemoryBacked(preferred) { return preferred }
        let folder = try fallbackFolder(marker: preferred + "/elsewhere")
        try Files.makePrivateFolder(folder)
        return folder
    }

    /// Where a process keeps plain files. The broker removes it once the process has gone.
    package static func workFolder(of process: ProcessID, in volatileFolder: String) -> String {
        "\(volatileFolder)/work/\(process.fileName)"
    }

    /// Removes the volatile folder, wherever it lies.
    package func removeVolatileFiles() throws {
        // The link may have come with a copied home and name any folder, so only one with this product's prefix is
        // removed.
        if let folder = try? Files.readLink(run + "/private/elsewhere"), Path.name(of: folder).hasPrefix("appkinetics-")
        {
            try Files.remove(folder)
        }
        try Files.remove(run + "/private")
    }

    /// A folder on a tmpfs, for a home that is not on one. Its name is random, so that another user cannot take it
    /// first, and the link `marker` records it.
    private func fallbackFolder(marker: String) throws -> String {
        let lock = try Files.openFolder(Path.parent(of: marker))
        try lock.lock(wait: true)
        defer { withExtendedLifetime(lock) {} }
        let owner = try lock.status().raw
        let prefix = "appkinetics-\(owner.st_dev)-\(owner.st_ino)-"
        if let known = try? Files.readLink(marker), Path.name(of: known).hasPrefix(prefix),
            try Files.status(known, followLinks: false)?.raw.st_uid == geteuid()
        {
            return known
        }
        for parent in [Environment["XDG_RUNTIME_DIR"], "/dev/shm"].compactMap({ $0 }) where Files.isMemoryBacked(parent)
        {
            guard let folder = try? Files.makeTemporaryFolder(in: parent, prefix: prefix) else { continue }
            try Files.remove(marker)
            try Files.makeLink(marker, to: folder)
            return folder
        }
        throw AppKineticsError(.ioError, "There is no tmpfs for private files. Set XDG_RUNTIME_DIR to a folder on one.")
    }
}
