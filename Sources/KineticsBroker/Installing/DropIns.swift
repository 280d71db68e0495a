import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Keeps the registry in step with the app files that packages have installed.
///
/// A file gets its app registered, and nothing more until the person approves. After that the app follows its file, but
/// without any power that it has not had before.
final class DropIns {
    private(set) var troubles: [DropInTrouble] = []
    /// The whole of each file that an app follows, by bundle ID.
    private var requests: [String: RegisterApp] = [:]
    private var hasFiles: Bool = false
    private var isApplying: Bool = false
    private let isDevelopment: Bool
    private let installer: Installer
    private let turns: Turns

    init(isDevelopment: Bool, installer: Installer, turns: Turns) {
        self.isDevelopment = isDevelopment
        self.installer = installer
        self.turns = turns
    }

    private var registry: Registry { installer.registry }

    var hasFaults: Bool { troubles.contains(where: \.isFault) }

    /// Whether the files could now have another effect: a clash may have ended, or an app been approved.
    func isAffected(by change: Registry.AppChange) -> Bool {
        guard hasFiles, !isApplying else { return false }
        let old = change.old
        let new = change.new
        guard old?.revision != new?.revision || old?.user != new?.user || old?.isRestricted != new?.isRestricted else {
            return false
        }
        return !troubles.isEmpty || requests[change.bundleID] != nil
    }

    /// All that the person approves with the first use of a drop-in app.
    func request(for bundleID: String) -> RegisterApp? {
        let request = requests[bundleID]
        return request?.dropIn == registry.apps[bundleID]?.registration.dropIn ? request : nil
    }

    func apply(_ scan: DropInScan) async {
        var found = scan.troubles
        var followed: [String: RegisterApp] = [:]
        hasFiles = !scan.files.isEmpty || !scan.gone.isEmpty
        for path in scan.gone.sorted() {
            found += await attempt(on: path) {
                try await self.removeApp(following: path)
                return nil
            }
        }
        for file in scan.files {
            found += await attempt(on: file.path) {
                let app = try file.content.get()
                if let clash = self.clash(of: app, at: file.path) { return clash }
                var request = RegisterApp(bundleID: app.bundleID)
                request.file = app
                request.dropIn = file.path
                // The file may have named another app before.
                try await self.removeApp(following: file.path, unless: app.bundleID)
                let trouble = try await self.follow(request)
                followed[app.bundleID] = request
                return trouble
            }
        }
        for trouble in found where !troubles.contains(trouble) { installer.audit.note(trouble.message) }
        troubles = found
        requests = followed
    }

    /// Each file has a turn of its own, and its failure concerns no other.
    private func attempt(on path: String, _ body: () async throws -> DropInTrouble?) async -> [DropInTrouble] {
        do {
            return try await turns.take {
                isApplying = true
                defer { isApplying = false }
                return try await body().map { [$0] } ?? []
            }
        } catch {
            let cause = AppKineticsError(wrapping: error).message.fields(separatedBy: "\n").joined(separator: " ")
            let message = cause.contains(path.quoted) ? cause : "\(path.quoted): \(cause)"
            return [
                DropInTrouble(isFault: true, message: message, fix: "Correct \(path.shellWord), or remove its package.")
            ]
        }
    }

    private func clash(of app: AppDescription, at path: String) -> DropInTrouble? {
        guard let existing = registry.apps[app.bundleID]?.registration, existing.dropIn != path else { return nil }
        guard let other = existing.dropIn else {
            return DropInTrouble(
                isFault: false,
                message: "\(path.quoted) is not used, since you have registered \(app.bundleID) yourself.",
                fix: "appkinetics app remove \(app.bundleID)")
        }
        return DropInTrouble(
            isFault: false, message: "\(path.quoted) is not used, since \(app.bundleID) follows \(other.quoted).",
            fix: "Remove one of the two.")
    }

    private func removeApp(following path: String, unless kept: String? = nil) async throws {
        for bundleID in registry.apps.bundleIDs(following: path) where bundleID != kept {
            // Removing an app lifts its restrictions, and installing a package again must not do that.
            guard registry.apps[bundleID]?.isRestricted == false else {
                throw AppKineticsError(
                    .notAllowed,
                    "It no longer describes \(bundleID), which stays registered as it is locked, blocked or not entitled. Remove it with: appkinetics app remove \(bundleID)"
                )
            }
            try await installer.maintenance.unregister(bundleID)
        }
    }

    private func follow(_ whole: RegisterApp) async throws -> DropInTrouble? {
        let existing = registry.apps[whole.bundleID]
        var request = whole
        if existing?.user == nil {
            // A definition binds every app, so it has to wait for the approval.
            request.file?.definitions = []
        } else if let approved = existing?.registration, !isDevelopment {
            request.file = try await installer.disk.run { whole.file?.limited(to: approved) }
        }
        let planned = try await installer.plan(request)
        if planned != existing?.registration {
            // Bundle IDs that differ only in case share an entitlement, so a new app may have one that was withdrawn.
            let holders = registry.apps.bundleIDs(withEntitlement: planned.entitlement.id)
            try await installer.register(request, granting: holders.isEmpty)
        }
        guard existing?.user != nil, let path = whole.dropIn else {
            // An app that no prompt could describe is reported now, and not at its first use.
            _ = try await installer.question(for: whole)
            return nil
        }
        let gains = AppPowers(of: try await installer.plan(whole)).gains(beyond: AppPowers(of: planned))
        guard !gains.isEmpty else { return nil }
        return DropInTrouble(
            isFault: false,
            message: "\(whole.bundleID) wants more than you have approved. \(gains.joined(separator: " "))",
            fix: "appkinetics app add \(path.shellWord)")
    }
}
