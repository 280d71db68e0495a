import KineticsModel
import KineticsSystem

/// An operation of many steps, as the registry records it until it is done.
enum MaintenanceJob: Codable {
    /// What another change is about.
    enum Subject {
        case app(String)
        case entitlements
        case wholeHome
    }

    /// The folder is named within the data folder.
    case reset(folder: String)
    case remove(bundleID: String, wipes: Bool)
    case wipe(bundleID: String)
    case withdraw(entitlementID: String, wiping: [String])

    /// Whether the rest of this job, or doing it again after a kill, could undo such a change.
    func bears(on subject: Subject) -> Bool {
        switch (self, subject) {
        case (.reset, _), (.withdraw, _), (_, .wholeHome): true
        case (.remove(let own, _), .app(let other)), (.wipe(let own), .app(let other)): own == other
        case (_, .entitlements): false
        }
    }

    var wipedApps: [String] {
        switch self {
        case .reset: []
        case .remove(let bundleID, let wipes): wipes ? [bundleID] : []
        case .wipe(let bundleID): [bundleID]
        case .withdraw(_, let bundleIDs): bundleIDs
        }
    }

    /// The start of a sentence about it.
    var title: String {
        switch self {
        case .reset: "The reset"
        case .remove(let bundleID, _): "The removal of \(bundleID)"
        case .wipe(let bundleID): "The wipe of \(bundleID)"
        case .withdraw(let id, _): "The withdrawal of \(id)"
        }
    }

    var command: String {
        switch self {
        case .reset: "appkinetics reset"
        case .remove(let bundleID, let wipes): "appkinetics app remove \(bundleID)\(wipes ? " --wipe" : "")"
        case .wipe(let bundleID): "appkinetics app wipe \(bundleID)"
        case .withdraw(let id, _): "appkinetics entitlement withdraw \(id.shellWord)"
        }
    }
}
