import KineticsModel

/// An entry of a manifest's `GDPermissions`: a privilege that a registrar has signed for one app.
package struct Permission: Codable, Hashable, Sendable {
    package enum Kind: String, Codable, CaseIterable, Sendable {
        case bypassUnlock = "BypassUnlockPermission"
        case backgroundAuthorize = "BackgroundAuthorizePermission"
    }

    /// The signature scheme of this home's registrar. The same party signs and checks, so a keyed hash is enough.
    package static let localScheme: String = "AppKineticsHMACv1"

    package let kind: Kind
    package let bundleID: String
    package let entitlementID: String
    package var scheme: String = Permission.localScheme
    package var signature: String = ""

    package init(kind: Kind, bundleID: String, entitlementID: String) {
        self.kind = kind
        self.bundleID = bundleID
        self.entitlementID = entitlementID
    }

    /// What the signature covers.
    package var statement: String { "\(kind.rawValue)\n\(bundleID)\n\(entitlementID)" }

    /// The entry as a manifest holds it.
    package var entry: Value {
        [
            "Permission": [
                kind.rawValue: "1", "GDApplicationId": .string(entitlementID), "nativeApplicationId": .string(bundleID),
            ].asValue,
            "Signature": .string(signature), "SignatureScheme": .string(scheme),
        ]
    }

    package var foreignWarning: String {
        "The \(kind.rawValue) entry was not signed for this app by this home's registrar, so it grants nothing. Get one with: appkinetics permission sign"
    }
}

extension [String: Value] {
    package var asValue: Value { .dictionary(self) }
}
