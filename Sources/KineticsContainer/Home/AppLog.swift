import FoundationEssentials
import Glibc
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// What an app's processes have printed, and how they ended. It may be confidential, so it lies in the volatile folder.
///
/// Any number of processes append to it, and none waits for another. It is two files of JSON lines: when the current one
/// is full, it takes the place of the earlier one.
package struct AppLog: Sendable {
    package struct Entry: Codable, Sendable {
        package enum Kind: String, Codable, Sendable {
            case started, exited
            /// A line of the program's standard output or standard error.
            case output
            /// A line of a handler's standard error.
            case handler
            /// A request has failed, and its sender may never hear of that.
            case failure
        }

        package let time: Date
        package let pid: Int32
        package let kind: Kind
        package let text: String

        package init(_ kind: Kind, _ text: String, pid: Int32 = getpid()) {
            time = Date()
            self.pid = pid
            self.kind = kind
            self.text = text
        }
    }

    private static let fileBytes: Int = Limits.appLogBytes / 2
    /// A file is found to be full only after a write, so each write is kept small.
    private static let writeBytes: Int = 64 << 10

    package let folder: String
    package var currentPath: String { folder + "/current" }
    package var earlierPath: String { folder + "/earlier" }

    package init(of bundleID: String, in volatileFolder: String) {
        folder = "\(Self.parent(in: volatileFolder))/\(bundleID)"
    }

    /// The folder that holds every app's log.
    package static func parent(in volatileFolder: String) -> String { volatileFolder + "/output" }

    /// It drops what it cannot write, since an app must not fail for the sake of its log.
    package func append(_ entries: [Entry]) {
        var lines: [UInt8] = []
        for entry in entries {
            guard let encoded = try? Value(encoding: entry) else { continue }
            lines += Array("\(encoded)\n".utf8)
            if lines.count >= Self.writeBytes { try? write(exchange(&lines, with: [])) }
        }
        if !lines.isEmpty { try? write(lines) }
    }

    /// Nil for a line that a full disk has cut short.
    package static func entry(from line: [UInt8]) -> Entry? { try? JSONReader.read(line, source: "").decode() }

    private func write(_ lines: [UInt8]) throws {
        try Files.makeFolder(folder)
        let file = try Files.open(currentPath, O_WRONLY | O_CREAT | O_APPEND)
        try file.write(lines)
        let status = try file.status()
        // Of several writers that find it full, only one may move it.
        guard status.size >= Self.fileBytes - 2 * Self.writeBytes, try file.lock(wait: false),
            try Files.status(currentPath)?.isSameFile(as: status) == true
        else { return }
        try withExtendedLifetime(file) { try Files.rename(currentPath, to: earlierPath) }
    }
}
