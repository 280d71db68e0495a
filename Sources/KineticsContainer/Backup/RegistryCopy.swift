import CSQLite
import Glibc
import KineticsModel
import KineticsProtocol
import KineticsSQLite
import KineticsSystem

/// The registry as of one instant, in one file, with the little that a backup has to know of it.
package struct RegistryCopy: Sendable {
    /// The setting in which the broker keeps a reset or wipe until it is done.
    package static let unfinishedWorkSetting: String = "unfinishedWork"

    let file: Descriptor
    let isDevelopment: Bool
    private let activatedApps: Set<String>
    /// Those that are registered and not confined.
    let trustedApps: Set<String>
    let sandboxedApps: Set<String>
    package let hasUnfinishedWork: Bool

    package init(file: Descriptor, isDevelopment: Bool) {
        self.file = file
        self.isDevelopment = isDevelopment
        activatedApps = []
        trustedApps = []
        sandboxedApps = []
        hasUnfinishedWork = false
    }

    /// Reads the copy in `folder`, which may then be removed. Errors name the home's own registry.
    package init(in folder: String, of home: Home) throws {
        let place = try Files.openFolder(folder)
        let label = "the registry \(home.registry.quoted)"
        do {
            let database = try SQLiteConnection.plain(Backup.registryName, in: place, calling: label)
            try database.execute(script: "PRAGMA locking_mode = EXCLUSIVE")
            guard try database.run("PRAGMA integrity_check") == [["ok"]],
                try database.run("PRAGMA user_version") != [[0]]
            else { throw AppKineticsError(.damaged, "Cannot use \(label): it is damaged. It was left as it is.") }
            func setting(_ name: String) throws -> Value? {
                try database.run("SELECT value FROM settings WHERE name = ?", [.string(name)]).first.map(Self.decode)
            }
            isDevelopment = try setting("development") == true
            hasUnfinishedWork = try setting(Self.unfinishedWorkSetting)?.array?.isEmpty == false
            let apps = try database.run("SELECT registration, bundle_id, user FROM apps")
            activatedApps = Set(apps.filter { $0[2] != .null }.compactMap { $0[1].string })
            trustedApps = Set(
                try apps.filter { try Self.decode($0)["isConfined"] == false }.compactMap { $0[1].string })
            sandboxedApps = Set(try apps.filter { try Self.decode($0)["sandbox"] != nil }.compactMap { $0[1].string })
            try database.execute(script: "PRAGMA journal_mode = DELETE")
        }
        file = try Files.openRegularFile(Backup.registryName, in: place)
    }

    package func survey(of home: Home) -> HomeSurvey {
        // On a development home, an app without a container just makes a new one.
        HomeSurvey(
            home: home, activatedApps: isDevelopment ? [] : activatedApps, trustedApps: trustedApps,
            sandboxedApps: sandboxedApps)
    }

    /// Copies the registry's files into a folder. False, with nothing done, while a broker has them.
    package static func copyFiles(of home: Home, into folder: String) throws -> Bool {
        let data = try Files.openFolder(home.data)
        guard try data.lock(wait: false) else { return false }
        defer { withExtendedLifetime(data) {} }
        let original = try Files.destination(of: home.registry)
        for suffix in ["", "-wal"] where try suffix.isEmpty || Files.isPresent(original + suffix) {
            try Files.write(to: "\(folder)/\(Backup.registryName)\(suffix)", replacing: true) {
                try $0.write(contentsOf: Files.openRegularFile(original + suffix))
            }
        }
        return true
    }

    private static func decode(_ row: [Value]) throws -> Value {
        try CBORReader.decode(row[0].bytes.map(Array.init) ?? [])
    }
}
