import FoundationEssentials

/// What a launched program inherits, to show the broker that it was started as an app's program.
package struct LaunchTicket: Codable, Sendable {
    package var bundleID: String
    /// Only the broker can make or check it.
    package var proof: Data

    package init(bundleID: String, proof: Data) {
        self.bundleID = bundleID
        self.proof = proof
    }
}
