import KineticsSystem

/// The socket by which a client comes.
enum Entrance: Equatable {
    case apps
    case administration
    /// That of one app's sandboxes.
    case sandbox(bundleID: String)

    func path(in home: Home) -> String {
        switch self {
        case .apps: home.appSocket
        case .administration: home.adminSocket
        case .sandbox(let bundleID): home.socket(ofSandboxed: bundleID)
        }
    }
}
