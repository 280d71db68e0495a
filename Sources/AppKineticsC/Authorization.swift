import AppKinetics
import KineticsCatalog

/// The arguments of the operation "authorize".
struct Authorization: Sendable {
    private enum Way {
        case asNeeded
        case autonomously
        case accessKey(String, user: String)
        case easy(helper: String)
    }

    private let bundleID: String?
    private let home: String?
    private let way: Way

    init(_ arguments: Value) throws {
        let known = ["bundleID", "home", "background", "user", "accessKey", "helper"]
        let fields = try Fields(arguments == .null ? [:] : arguments, at: "params", known: known)
        bundleID = try fields.string("bundleID")
        home = try fields.string("home")
        // The usual complaint about a field's type would quote the key.
        guard fields["accessKey"]?.string != nil || fields["accessKey"] == nil else {
            throw fields.problem("accessKey", "must be a string.")
        }
        let isInBackground = try fields.bool("background") == true
        switch (isInBackground, try fields.string("user"), fields["accessKey"]?.string, try fields.string("helper")) {
        case (false, nil, nil, nil): way = .asNeeded
        case (true, nil, nil, nil): way = .autonomously
        case (false, let user?, let key?, nil): way = .accessKey(key, user: user)
        case (false, nil, nil, let helper?): way = .easy(helper: helper)
        default:
            throw Fields.problem("params", #"may have one of "background", "helper", and "user" with "accessKey"."#)
        }
    }

    func run() async throws -> Application {
        switch way {
        case .asNeeded: try await Application.authorize(bundleID: bundleID, home: home)
        case .autonomously: try await Application.authorizeAutonomously(bundleID: bundleID, home: home)
        case .accessKey(let key, let user):
            try await Application.activate(user: user, accessKey: key, bundleID: bundleID, home: home)
        case .easy(let helper): try await Application.activate(helper: helper, bundleID: bundleID, home: home)
        }
    }
}
