import KineticsProtocol
import KineticsSystem

/// What the broker has launched this process from.
package struct LaunchedProgram: Sendable {
    let revision: Int
    let files: [FileStamp]

    /// Nil unless the broker has launched this process, or one that it descends from, as this app.
    package init?(of bundleID: String) {
        guard LaunchEnvironment.has(LaunchEnvironment.revision, for: bundleID),
            let revision = Environment[LaunchEnvironment.revision].flatMap({ Int($0) })
        else { return nil }
        self.revision = revision
        let encoded = Environment[LaunchEnvironment.files].flatMap { [UInt8](hex: $0) }
        files = (try? encoded?.decodeCBOR([FileStamp].self).map(\.asSeenHere)) ?? []
    }
}
