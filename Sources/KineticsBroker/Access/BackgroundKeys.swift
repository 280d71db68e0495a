import FoundationEssentials
import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Background Authorize: a second key to a container, which lives only in the volatile folder and only for the
/// policy's period after the password was last typed.
final class BackgroundKeys {
    private static let powerProfiles: [String] = [
        "/sys/firmware/acpi/platform_profile", "/var/lib/power-profiles-daemon/state.ini",
    ]

    /// Reports the app whose key has been deleted.
    let removals: Changes<String> = Changes()
    private let folder: String
    private let registry: Registry
    private let appPolicies: AppPolicies
    private let registrar: Registrar
    private let lock: LockKeeper
    private let clients: Clients
    private var alarm: BootAlarm?

    init(
        volatileFolder: String, registry: Registry, appPolicies: AppPolicies, registrar: Registrar, lock: LockKeeper,
        clients: Clients, on loop: EventLoop
    ) throws {
        folder = volatileFolder + "/background"
        self.registry = registry
        self.appPolicies = appPolicies
        self.registrar = registrar
        self.lock = lock
        self.clients = clients
        alarm = try BootAlarm(on: loop) { [unowned self] in removeExpired() }
        registry.appChanges.subscribe(self) { keys, _ in keys.removeExpired() }
        appPolicies.changes.subscribe(self) { keys, _ in keys.removeExpired() }
        lock.changes.subscribe(self) { keys, _ in keys.removeExpired() }
        removeExpired()
    }

    func stop() { alarm = nil }

    /// Whether an open process of the app should set up its second slot.
    func isWanted(for app: AppRecord) -> Bool { (try? expiry(for: app)) != nil }

    func hasKey(for app: AppRecord) -> Bool { (try? storedKey(of: app)) != nil }

    /// The app's key, which is made if there is none.
    func issue(to app: AppRecord) throws -> Data {
        _ = try expiry(for: app)
        if let key = try storedKey(of: app) { return key }
        let key = Secret.random().bytes
        try Files.makePrivateFolder(folder)
        try Files.replace("\(folder)/\(app.bundleID)", with: key)
        removeExpired()
        return Data(key)
    }

    /// The key, if every condition holds. `process` is nil for one that the broker is about to launch.
    func release(of app: AppRecord, to process: ProcessID?) throws -> Data {
        _ = try expiry(for: app)
        guard let key = try storedKey(of: app) else {
            throw Self.refusal(
                app, "it has not been unlocked since the machine started, or since the period last ran out",
                fix:
                    "Run it once while the apps are unlocked, for example with: appkinetics files --as \(app.bundleID) ls"
            )
        }
        if let process, isInTerminalForeground(process) {
            throw Self.refusal(app, "it was started in the foreground of a terminal")
        }
        guard !isLowPower else { throw Self.refusal(app, "the machine is in low power mode") }
        return key
    }

    /// Deletes the keys that may no longer exist, and sets the alarm for the next of the others.
    private func removeExpired() {
        var expiries: [Int64] = []
        for bundleID in (try? Files.list(folder)) ?? [] {
            if let app = registry.apps[bundleID], let expiry = try? expiry(for: app) {
                expiries.append(expiry)
            } else {
                try? Files.remove("\(folder)/\(bundleID)")
                removals.report(bundleID)
            }
        }
        alarm?.set(at: expiries.min())
    }

    /// When, on the boot clock, the app's period ends.
    private func expiry(for app: AppRecord) throws -> Int64 {
        guard let minutes = appPolicies[app.bundleID]?.backgroundMinutes, minutes > 0 else {
            throw Self.refusal(
                app, "its policy does not allow that",
                fix:
                    "Give the password with: appkinetics unlock\nOr allow it with: appkinetics app add --bundle-id \(app.bundleID) --background 24h"
            )
        }
        guard registrar.hasSigned(.backgroundAuthorize, for: app.registration) else {
            throw Self.refusal(
                app, "it has no valid Background Authorize permission",
                fix: "Sign one with: appkinetics permission sign \(app.bundleID) background-authorize --embed")
        }
        _ = try app.requireActivation()
        try app.checkStanding()
        if let lockout = lock.lockout { throw lockout }
        let period = Int64(min(minutes, 1e7) * 60e9)
        guard let entry = lock.state.lastPasswordEntry, bootClock < entry + period else {
            throw Self.refusal(app, "the password has not been typed within its policy's period")
        }
        return entry + period
    }

    /// Under `hidepid` an app is hidden by the time that it asks, so what its connection first showed counts.
    private func isInTerminalForeground(_ process: ProcessID) -> Bool {
        process.isInTerminalForeground
            ?? clients.connections(from: process).contains(where: \.wasInTerminalForeground)
    }

    private func storedKey(of app: AppRecord) throws -> Data? {
        let path = "\(folder)/\(app.bundleID)"
        return try Files.isPresent(path) ? Data(Files.read(path, limit: Secret.keySize)) : nil
    }

    private var isLowPower: Bool {
        (Environment["APPKINETICS_POWER_PROFILE"].map { [$0] } ?? Self.powerProfiles).contains { path in
            let lines = String(decoding: (try? Files.read(path, limit: 4096)) ?? [], as: UTF8.self).fields(
                separatedBy: "\n"
            ).map(\.trimmed)
            return lines.contains { ["low-power", "power-saver", "Profile=power-saver"].contains($0) }
        }
    }

    private static func refusal(
        _ app: AppRecord, _ cause: String, fix: String = "Give the password with: appkinetics unlock"
    ) -> AppKineticsError {
        AppKineticsError(
            .locked,
            "\(app.bundleID) cannot be authorized in the background, because \(cause).\n\(fix)")
    }
}
