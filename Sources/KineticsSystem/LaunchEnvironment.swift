/// The variables that the broker and `app run` give an app's program. All that it starts inherits them in turn.
package enum LaunchEnvironment {
    /// The bundle ID. A user may set it too.
    package static let app: String = "APPKINETICS_APP"
    /// The bundle ID again. Where the two are equal, `app` comes from a launch, and was not set for this very program.
    package static let startedAs: String = "APPKINETICS_STARTED_AS"
    /// The number of the `TicketFile`.
    package static let ticket: String = "APPKINETICS_TICKET_FD"
    /// The revision of the registration. Only the broker sets this and the next three.
    package static let revision: String = "APPKINETICS_LAUNCHED"
    package static let toUnlock: String = "APPKINETICS_LAUNCHED_TO_UNLOCK"
    package static let inBackground: String = "APPKINETICS_LAUNCHED_IN_BACKGROUND"
    /// The `FileStamp`s of the program, as CBOR in hexadecimal.
    package static let files: String = "APPKINETICS_LAUNCHED_FILES"
    /// `serve` sets these two for its handlers, whose own commands go through it.
    package static let serveApp: String = "APPKINETICS_SERVE_APP"
    package static let serveSocket: String = "APPKINETICS_SERVE_SOCKET"

    /// This process's environment, without what an earlier launch has left in it.
    package static var cleared: [String: String] {
        let names: [String] = [app, startedAs, ticket, revision, toUnlock, inBackground, files, serveApp, serveSocket]
        return Environment.all.filter { !names.contains($0.key) }
    }

    /// Whether the launch of this app, and not that of another which has started it, has set the variable.
    package static func has(_ name: String, for bundleID: String) -> Bool {
        // A broker of release 0.1.0 sets only `app`.
        Environment[name] != nil && Environment[startedAs] ?? Environment[app] == bundleID
    }

    /// This process's `PATH`, with the folder of `program` added unless the program is found already. It reads the disk.
    package static func searchPath(finding program: String) -> String {
        let present = Environment["PATH"] ?? Path.defaultSearchPath
        let folder = Path.parent(of: program)
        // PATH has no way to write a colon.
        guard !folder.contains(":"), !present.fields(separatedBy: ":").contains(folder) else { return present }
        // The folder's other programs should not hide the user's, so it goes first only to pass another installation.
        guard let found = Path.program(named: Path.name(of: program)) else { return "\(present):\(folder)" }
        let isSame = (try? Path.resolved(found)) == (try? Path.resolved(program))
        return isSame ? present : "\(folder):\(present)"
    }
}
