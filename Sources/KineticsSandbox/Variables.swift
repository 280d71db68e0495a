import KineticsProtocol
import KineticsSystem

/// The environment inside a sandbox. Any variable of the user's may hold a secret, so only known ones get in.
enum Variables {
    /// What AppKinetics tells a program or a handler, after "APPKINETICS_".
    private static let ownNames: [String] = [
        "APP", "STARTED_AS", "LAUNCHED", "LAUNCHED_TO_UNLOCK", "LAUNCHED_IN_BACKGROUND", "LAUNCHED_FILES", "SERVE_APP",
        "SERVE_SOCKET", "SENDER", "SERVICE", "VERSION", "METHOD", "REQUEST_ID", "INBOX", "OUTBOX", "FOREGROUND",
        "STREAM",
        "TOPIC", "DROPPED", "PROGRESS_FD",
    ]
    private static let harmless: Set<String> = Set(
        ["LANG", "LANGUAGE", "TZ", "TERM", "USER", "LOGNAME", "XDG_ACTIVATION_TOKEN"]
            + ["ALL", "COLLATE", "CTYPE", "MESSAGES", "MONETARY", "NUMERIC", "TIME"].map { "LC_" + $0 }
            + ownNames.map { "APPKINETICS_" + $0 })

    /// Those that bubblewrap has too, since the program can read the environment of the process that is above it inside.
    static func common(from given: [String: String], for home: Home, allowing allowances: [Sandbox.Allowance])
        -> [String: String]
    {
        var variables = given.filter { harmless.contains($0.key) }
        variables["PATH"] = "\(Layout.commandFolder):/usr/local/bin:/usr/bin:/bin"
        variables["HOME"] = UserFolders.home
        variables["XDG_RUNTIME_DIR"] = UserFolders.runtime
        variables["APPKINETICS_HOME"] = home.root
        if allowances.contains(.wayland) { variables["WAYLAND_DISPLAY"] = given["WAYLAND_DISPLAY"] }
        return variables
    }

    /// The options for those that the app is allowed. bubblewrap runs outside, and must not get one such as `LD_PRELOAD`.
    static func options(for allowances: [Sandbox.Allowance], from given: [String: String]) -> [String] {
        allowances.flatMap { allowance -> [String] in
            guard case .variable(let name) = allowance, let value = given[name] else { return [] }
            return ["--setenv", name, value]
        }
    }
}
