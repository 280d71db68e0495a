import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Each app's own settings.
final class AppPolicies {
    /// Reports the bundle ID.
    let changes: Changes<String> = Changes()
    private let stored: Stored<[String: AppPolicy]>

    init(database: Database) throws {
        stored = try Stored("appPolicies", in: database, default: [:])
    }

    subscript(bundleID: String) -> AppPolicy? { stored.value[bundleID] }

    /// Nil removes the app's policy. Call it within a turn to change the home.
    func set(_ policy: AppPolicy?, for bundleID: String) async throws {
        guard policy != nil || self[bundleID] != nil else { return }
        guard try CBORWriter.encode(policy?.values ?? .null).count <= Limits.appSettingsBytes else {
            throw AppKineticsError(
                .limitExceeded, "An app's settings may take \(Limits.appSettingsBytes.byteSize) at most. Shorten some.")
        }
        var changed = stored.value
        changed[bundleID] = policy
        try await stored.set(changed, usingReserve: policy == nil)
        changes.report(bundleID)
    }
}
