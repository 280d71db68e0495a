import KineticsModel

/// What an app file says, with its paths made absolute and its definitions read.
package struct AppDescription: Codable, Sendable {
    package var bundleID: String
    package var name: String?
    package var version: String?
    package var icon: String?
    package var program: Program?
    package var arguments: ProgramArguments?
    package var isWorker: Bool = false
    package var services: [ServiceKey] = []
    package var unversioned: [String]?
    package var definitions: [Value] = []
    package var uses: [String] = []
    package var topics: [String] = []
    package var urlSchemes: [String] = []
    package var sandbox: Sandbox?
    package var idleExitSeconds: Int?

    package init(bundleID: String) {
        self.bundleID = bundleID
    }
}
