import KineticsModel
import KineticsProtocol
import KineticsSystem

/// What one sandboxed app may write. No app's code may lie there, and no sandbox may be given a path that leads through
/// it, since the app could put a link in its way. Making one reads the disk.
package struct WritableFolders {
    private let owner: String
    private let paths: [PathTrail]

    /// Nil where the app may write none.
    private init?(of app: AppRegistration) {
        guard let sandbox = app.sandbox, sandbox.allowsWriting else { return nil }
        owner = app.bundleID
        paths = sandbox.writablePaths
    }

    /// Throws if `app` could change what it or one of `others` runs or is given, or one of those could do so to it.
    package static func check(_ app: AppRegistration, among others: [AppRegistration]) throws {
        let others = others.filter { $0.bundleID != app.bundleID }
        if let own = WritableFolders(of: app) {
            for other in [app] + others { try own.checkLeavesAlone(other) }
        }
        for theirs in others.compactMap(WritableFolders.init) { try theirs.checkLeavesAlone(app) }
    }

    private func checkLeavesAlone(_ app: AppRegistration) throws {
        let code = AppCode(of: app)?.trails ?? []
        let given = app.sandbox.map { $0.readablePaths + $0.writablePaths } ?? []
        for path in paths {
            if let changed = code.first(where: { $0.canBeChanged(from: path.destination) }) {
                throw refusal(
                    of: path, "change what \(app.bundleID) runs, at \(changed.given.quoted)",
                    fix: "Allow a folder that holds no app's program, and in which no app runs.")
            }
            if let diverted = given.first(where: { $0.canBeDiverted(from: path.destination) }) {
                throw refusal(
                    of: path, "put a link in place of \(diverted.given.quoted), which \(app.bundleID) is allowed",
                    fix: "Allow the same folder in both places, or two of which neither holds the other.")
            }
        }
    }

    private func refusal(of path: PathTrail, _ power: String, fix: String) -> AppKineticsError {
        AppKineticsError(
            .notAllowed, "By writing \(path.given.quoted), the sandboxed app \(owner) could \(power).\n\(fix)")
    }
}
