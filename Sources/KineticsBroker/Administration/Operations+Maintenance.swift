import KineticsContainer
import KineticsModel
import KineticsProtocol
import KineticsSystem

extension Operations {
    /// What works on the whole home, or destroys data.
    func addMaintenance() {
        answer(ResetHome.self, for: .administrator) { _, _, broker in try broker.reset() }
        perform(RemoveApp.self, for: .administrator) { request, _, broker in try broker.remove(request) }
        perform(CopyRegistry.self, for: .administrator) { request, _, broker in
            try broker.maintenance.finishEarlierWork()
            try broker.registry.withDatabase { try RegistryFile.copy($0, into: Files.openFolder(request.folder)) }
        }
        perform(CommitRestore.self, for: .administrator) { _, _, broker in try broker.maintenance.commitRestore() }
        perform(Reload.self, for: .administrator) { _, _, broker in broker.configuration.reload?() }
    }
}

extension Broker {
    /// Runs a job that destroys these apps' containers, unless one of them is out of reach.
    func perform(_ job: Maintenance.Job, wiping bundleIDs: [String]) throws {
        try maintenance.exclusively(.wipe) {
            for bundleID in bundleIDs {
                try MaintenanceSteps(broker: self).containerWipe(of: bundleID).checkIsReachable()
            }
            try maintenance.perform(job)
        }
    }

    /// Returns where the old data went.
    fileprivate func reset() throws -> String {
        let earlier = maintenance.unfinishedReset
        return try maintenance.exclusively(.reset) {
            if let earlier { return "\(home.data)/\(earlier)" }
            try Files.checkLeadsSomewhere(home.containers)
            let folder = try home.makeSetAsideFolder()
            try maintenance.perform(.reset(folder: Path.name(of: folder)))
            return folder
        }
    }

    fileprivate func remove(_ request: RemoveApp) throws {
        let bundleID = request.bundleID
        try Identifier.checkBundleID(bundleID)
        // A container that an earlier removal kept can still be wiped.
        if try !(request.wipe && Files.isPresent(home.container(of: bundleID))) { _ = try registry.app(bundleID) }
        let job = Maintenance.Job.remove(bundleID: bundleID, wipes: request.wipe)
        if request.wipe {
            try perform(job, wiping: [bundleID])
        } else {
            try maintenance.perform(job)
        }
    }
}
