import KineticsCrypto
import KineticsModel
import KineticsProtocol

/// Signs and checks the permissions that Bypass Unlock and Background Authorize need.
struct Registrar {
    private let key: Secret

    init(brokerKey: KeyPair) throws {
        key = try brokerKey.privateKey.derive("AppKinetics registrar")
    }

    func sign(_ permission: Permission) throws -> Permission {
        var signed = permission
        signed.scheme = Permission.localScheme
        signed.signature = try Digest.hmac(Array(permission.statement.utf8), key: key).hex
        return signed
    }

    func isValid(_ permission: Permission, for app: AppRegistration) -> Bool {
        guard permission.scheme == Permission.localScheme, permission.bundleID == app.bundleID,
            permission.entitlementID == app.entitlement.id,
            let expected = try? sign(permission).signature
        else { return false }
        return Digest.areEqual(Array(expected.utf8), Array(permission.signature.lowercased().utf8))
    }

    func hasSigned(_ kind: Permission.Kind, for app: AppRegistration) -> Bool {
        app.permissions.contains { $0.kind == kind && isValid($0, for: app) }
    }
}
