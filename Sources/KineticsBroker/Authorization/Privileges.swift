import FoundationEssentials
import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The local registrar, and Bypass Unlock, which rests on it.
struct Privileges {
    let broker: Broker

    func sign(_ permission: Permission) throws -> Permission {
        var signed = permission
        signed.scheme = Permission.localScheme
        signed.signature = try Digest.hmac(
            Array(permission.statement.utf8), key: broker.registry.brokerKey.privateKey.derive("AppKinetics registrar")
        ).hex
        return signed
    }

    func isValid(_ permission: Permission, for app: AppRegistration) -> Bool {
        guard permission.scheme == Permission.localScheme, permission.bundleID == app.bundleID,
            permission.entitlementID == app.entitlement.id,
            let expected = try? sign(permission).signature
        else { return false }
        return Digest.areEqual(Array(expected.utf8), Array(permission.signature.lowercased().utf8))
    }

    func holds(_ kind: Permission.Kind, _ app: AppRegistration) -> Bool {
        app.permissions.contains { $0.kind == kind && isValid($0, for: app) }
    }

    /// Throws the reason why a process may not show this screen now.
    func checkScreen(_ screen: String, of connection: Connection) throws {
        let app = try Directory(broker: broker).caller(connection)
        if let refusal = app.standing.blockError(for: app.bundleID) ?? broker.lock.lockout { throw refusal }
        guard broker.lock.isIdleLocked else { return }
        let registration = app.registration
        let conditions: [(holds: Bool, otherwise: String)] = [
            (registration.bypassScreens.contains(screen), "it is not declared as a bypass screen"),
            (
                connection.connectedAt < broker.lock.state.lockedAt
                    || connection.process.startedBefore(bootTime: broker.lock.state.lockedAt),
                "the user has not authenticated since this process started"
            ),
            (
                broker.policies.appPolicies.value[app.bundleID]?[
                    registration.bypassPolicySetting ?? AppPolicy.bypassUnlockKey] == true,
                "the app's policy does not allow Bypass Unlock"
            ),
            (holds(.bypassUnlock, registration), "the app has no valid Bypass Unlock permission"),
        ]
        guard let unmet = conditions.first(where: { !$0.holds }) else { return }
        throw AppKineticsError(.locked, "The screen \(screen.quoted) needs the password, because \(unmet.otherwise).")
    }
}
