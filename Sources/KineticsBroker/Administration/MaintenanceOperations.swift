import KineticsModel
import KineticsProtocol
import KineticsSystem

/// What works on the whole home, or removes an app.
struct MaintenanceOperations {
    let home: Home
    let database: Database
    let registry: Registry
    let maintenance: Maintenance

    func add(to operations: Operations) {
        operations.answerInTurn(ResetHome.self, for: .administrator) { _, _ in try await maintenance.reset() }
        operations.performInTurn(RemoveApp.self, for: .administrator) { request, _ in try await remove(request) }
        operations.performInTurn(CopyRegistry.self, for: .administrator) { request, _ in
            try await maintenance.finishWork(on: .wholeHome)
            try await database.read { try RegistryFile.copy($0, into: Files.openFolder(request.folder)) }
        }
        operations.performInTurn(CommitRestore.self, for: .administrator) { _, _ in
            try await maintenance.commitRestore()
        }
        operations.performInTurn(Reload.self, for: .administrator) { _, _ in try await maintenance.reloadWhenIdle() }
    }

    private func remove(_ request: RemoveApp) async throws {
        let bundleID = request.bundleID
        try Identifier.checkBundleID(bundleID)
        guard request.wipe else {
            _ = try registry.apps.app(bundleID)
            try await maintenance.unregister(bundleID)
            return
        }
        // A container that an earlier removal kept can still be wiped.
        let container = home.container(of: bundleID)
        if try await !database.disk.run({ try Files.isPresent(container) }) { _ = try registry.apps.app(bundleID) }
        try await maintenance.wipe(.remove(bundleID: bundleID, wipes: true))
    }
}
