import KineticsCrypto
import KineticsModel
import KineticsProtocol

extension Broker {
    func state(for connection: Connection) -> AppState {
        // Just after a restart, the delegate that holds the key may still be on its way back.
        let isKeyReturning = !lock.isIdleLocked && delegation.candidates.contains(where: launcher.expectsReturn)
        var state = AppState(
            isLocked: delegation.isLocked && !isKeyReturning, lockEpoch: lock.state.epoch,
            isDelegate: delegation.isDelegate(connection))
        state.requiresPassword = policies.policy.requiresPassword
        guard let app = connection.bundleID.flatMap({ registry.apps[$0] }) else { return state }
        (state.services, state.registrationRevision) = (app.registration.services, app.revision)
        // The rest is for a process that has proved its container open.
        guard connection.identity?.role == .channel, let activation = app.activation else { return state }
        let idleLock = lock.isIdleLocked ? Self.idleLock : nil
        state.restriction = (lock.lockout ?? app.standing.blockError(for: app.bundleID) ?? idleLock).map(WireError.init)
        state.isIdleLocked = idleLock != nil
        state.user = activation.user
        state.configuration = configuration(of: app, activation)
        state.appPolicy = policies.appPolicies.value[app.bundleID]?.values ?? [:]
        state.wantsBackgroundSlot = BackgroundKeys(broker: self).isWanted(for: app)
        state.definitionsRevision = catalog.definitionsRevision
        state.servicesRevision = catalog.offerRevision(for: activation.user)
        state.entitlementsRevision = catalog.entitlementsRevision
        return state
    }

    private static let idleLock: AppKineticsError = AppKineticsError(
        .locked, "The apps are locked. Give the password with: appkinetics unlock")

    private func configuration(of app: AppRecord, _ activation: Activation) -> AppConfiguration {
        let policy = policies.policy
        var configuration =
            policy.appConfigurations[app.bundleID] ?? policy.appConfigurations[app.registration.entitlement.id]
            ?? AppConfiguration()
        configuration.preventsDataLeakageOut = policy.preventsDataLeakageOut
        configuration.preventsDataLeakageIn = policy.preventsDataLeakageIn
        configuration.isProtectedByPassword = policy.requiresPassword
        configuration.instanceID = activation.channelKey.prefix(16).hex
        configuration.authenticationDelegate = delegation.candidates.first.flatMap { registry.apps[$0] }.map {
            ServiceProvider($0.registration, isDefault: false)
        }
        return configuration
    }
}
