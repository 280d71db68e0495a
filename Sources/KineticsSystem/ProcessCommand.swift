/// How a running process was started, as far as `/proc` shows it.
package struct ProcessCommand: Sendable {
    /// What matters comes early in a list, and a list can have megabytes.
    private static let listBytes: Int = 128 << 10

    /// The name that it was started by, then its arguments.
    package let words: [String]
    /// Its present folder, and then the one in which a shell has started it, since it may have moved. Both are hidden
    /// in a process that is not dumpable.
    package let folders: [String]

    /// It reads the process's memory, which can wait for a disk.
    package init(of process: ProcessID) {
        let root = "/proc/\(process.pid)"
        let prefix = "PWD="
        let first = Self.readList(root + "/environ").first { $0.hasPrefix(prefix) }.map { $0.dropFirst(prefix.count) }
        words = Self.readList(root + "/cmdline")
        // A program that sets no PWD for its child leaves a stale one, which must never be the only candidate.
        guard let present = try? Files.readLink(root + "/cwd") else {
            folders = []
            return
        }
        folders = [present] + (first.map { [String($0)] } ?? [])
    }

    /// Each entry ends with a NUL, so one that is cut short is left out.
    private static func readList(_ path: String) -> [String] {
        var bytes = [UInt8](repeating: 0, count: listBytes)
        let count = try? bytes.withUnsafeMutableBytes { try Files.openRegularFile(path).read(into: $0) }
        let entries = bytes.prefix(count ?? 0).split(separator: 0, omittingEmptySubsequences: false)
        return entries.dropLast().map { String(native: $0) }
    }
}
