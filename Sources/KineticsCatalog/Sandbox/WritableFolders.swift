import KineticsModel
import KineticsProtocol
import KineticsSystem

/// What one sandboxed app may write, where no app's code may lie. Making one reads the disk.
package struct WritableFolders {
    private let owner: String
    private let paths: [PathTrail]

    /// Nil where the app may write none.
    private init?(of app: AppRegistration) {
        guard let sandbox = app.sandbox, sandbox.allowsWriting else { return nil }
        owner = app.bundleID
        paths = sandbox.writablePaths
    }

    /// Throws if `app`, which runs `code`, could change that or what one of `others` runs, or if one of those could.
    package static func check(
        _ app: AppRegistration, running code: AppCode?, among others: [AppRegistration], guarding places: GuardedPlaces
    ) throws {
        let others = others.filter { $0.bundleID != app.bundleID }
        let own = WritableFolders(of: app)
        for writer in [own].compactMap({ $0 }) + others.compactMap(WritableFolders.init) {
            try writer.checkLeavesAlone(code, of: app.bundleID, guarding: places)
        }
        for other in others { try own?.checkLeavesAlone(AppCode(of: other), of: other.bundleID, guarding: places) }
    }

    private func checkLeavesAlone(_ code: AppCode?, of bundleID: String, guarding places: GuardedPlaces) throws {
        guard let code else { return }
        // An app's own modules run in its sandbox, so it may have a folder for its output among them.
        let libraries = bundleID == owner ? [] : code.libraries.filter { !places.isTooWide($0) }
        for path in paths {
            let changed =
                code.trails.first { $0.canBeChanged(from: path.destination) }?.given
                ?? libraries.first { Path.isWithin(path.destination, $0) }
            guard let changed else { continue }
            throw AppKineticsError(
                .notAllowed,
                "By writing \(path.given.quoted), the sandboxed app \(owner) could change what \(bundleID) runs, at \(changed.quoted).\nKeep the folders that sandboxes write apart from those that hold apps' programs, or in which apps run."
            )
        }
    }
}
