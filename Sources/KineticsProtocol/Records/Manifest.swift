/// What an Info.plist or an Android settings.json says about an app.
package struct Manifest: Codable, Sendable {
    package let bundleID: String
    package let entitlement: Entitlement
    package var name: String?
    /// Nil where it gives none, and the entitlement has the default.
    package var version: String?
    package var urlSchemes: [String] = []
    package var permissions: [Permission] = []
    package var bypassScreens: [String] = []
    package var bypassPolicySetting: String?
    package var warnings: [String] = []

    package init(bundleID: String, entitlement: Entitlement) {
        self.bundleID = bundleID
        self.entitlement = entitlement
    }
}
