import Glibc

/// The user's folders, as the XDG specification finds them. Cron sets none of its variables.
package enum UserFolders {
    package static var home: String? {
        variable("HOME") ?? getpwuid(geteuid())?.pointee.pw_dir.map { String(native: $0) }
    }

    package static var runtime: String { variable("XDG_RUNTIME_DIR") ?? "/run/user/\(geteuid())" }
    package static var data: String? { variable("XDG_DATA_HOME") ?? home.map { $0 + "/.local/share" } }
    package static var configuration: String? { variable("XDG_CONFIG_HOME") ?? home.map { $0 + "/.config" } }

    /// Where packages install app files.
    package static var dropIns: [String] {
        let folders = (Environment["XDG_DATA_DIRS"] ?? "/usr/local/share:/usr/share").fields(separatedBy: ":")
        return folders.filter(Path.isAbsolute).map { Path.absolute("appkinetics/apps", from: $0) }
    }

    /// The specification says to ignore relative paths.
    private static func variable(_ name: String) -> String? {
        Environment[name].flatMap { Path.isAbsolute($0) ? $0 : nil }
    }
}
