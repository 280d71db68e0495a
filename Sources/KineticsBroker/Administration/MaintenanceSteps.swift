import KineticsContainer
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// What each job of `Maintenance` does. Every step may have been done before.
struct MaintenanceSteps {
    let broker: Broker

    /// It throws where the job has to be run again. Files that resist a wipe do not hold the job up: the app has lost
    /// its standing all the same, and that error is returned.
    func run(_ job: Maintenance.Job) throws -> (any Error)? {
        switch job {
        case .reset(let folder):
            try reset(into: "\(broker.home.data)/\(folder)")
            return nil
        case .wipe(let bundleID): return try wipe(bundleID)
        case .remove(let bundleID, let wipes):
            let leftover = wipes ? try wipe(bundleID) : nil
            try remove(bundleID)
            return leftover
        case .withdraw(let id, let bundleIDs):
            try broker.registry.usingReserve { try broker.catalog.changeEntitlements { $0.removeAll { $0.id == id } } }
            broker.audit.record(.entitlementChanged, app: nil, "Withdrew \(id).")
            return try bundleIDs.compactMap { bundleID in
                let cause = "The entitlement to \(bundleID) has been withdrawn, and its data wiped."
                return try wipe(bundleID, reason: AppKineticsError(.denied, cause))
            }.first
        }
    }

    func containerWipe(of bundleID: String) -> ContainerWipe {
        let isTrusted = broker.registry.apps[bundleID]?.registration.isConfined == false
        return ContainerWipe(Container(bundleID: bundleID, in: broker.home), followingLinks: isTrusted)
    }

    private func wipe(_ bundleID: String, reason: AppKineticsError? = nil) throws -> (any Error)? {
        let wiped = AppKineticsError(.wiped, "\(bundleID) has been wiped. Activate it again to use it.")
        broker.disconnect(bundleID, because: reason ?? wiped)
        // After a crash, the broker may start before the container's disk is mounted.
        try containerWipe(of: bundleID).checkIsReachable()
        var leftover: (any Error)?
        do {
            try containerWipe(of: bundleID).run()
            // What the app printed may be as confidential as what it stored.
            try Files.remove("\(broker.volatileFolder)/logs/\(bundleID)")
        } catch {
            leftover = error
        }
        try broker.registry.usingReserve { try broker.registry.deactivate([bundleID]) }
        broker.audit.record(.wiped, app: bundleID, "")
        return leftover
    }

    private func remove(_ bundleID: String) throws {
        broker.disconnect(bundleID, because: AppKineticsError(.notAuthorized, "\(bundleID) has been removed."))
        try broker.registry.usingReserve {
            try broker.registry.remove(bundleID)
            if broker.policies.appPolicies.value[bundleID] != nil {
                try broker.policies.appPolicies.update { $0[bundleID] = nil }
            }
            try broker.catalog.forgetDefaults(of: bundleID)
        }
        broker.audit.record(.removed, app: bundleID, "")
    }

    private func reset(into folder: String) throws {
        // First, so that no delegate goes on with the old group key, however far this gets.
        broker.lock.lock("The home is being reset.")
        // A command that is at a prompt must not carry what it knows of this keyring over to the next.
        for connection in broker.clients.connections(of: Product.agentID) where !connection.presence.isResident {
            connection.refuse(
                AppKineticsError(.wiped, "AppKinetics has been reset, so nothing was done."), audited: false)
        }
        for bundleID in broker.registry.apps.keys {
            let reason = AppKineticsError(.wiped, "AppKinetics has been reset. Activate \(bundleID) again to use it.")
            broker.disconnect(bundleID, because: reason)
        }
        try broker.registry.deactivate(Array(broker.registry.apps.keys))
        let home = broker.home
        try Files.makeFolder(folder)
        try Home.moveContainers(from: home.containers, to: home.makeContainersFolder(in: folder))
        for keyring in home.keyrings { try FileTree.move(keyring, to: "\(folder)/\(Path.name(of: keyring))") }
        broker.lock.forgiveAttempts()
        broker.audit.record(.reset, app: nil, "The old data is in \(folder.quoted).")
    }
}
