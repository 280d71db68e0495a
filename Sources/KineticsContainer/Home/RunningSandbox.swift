import Glibc
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// A sandbox in which an app's program runs. It is on record in the volatile folder from before the program starts, so
/// that any broker can tell who belongs to it, and end it.
package struct RunningSandbox: Sendable {
    /// A process that has been killed may still wait for a disk.
    private static let millisecondsToEnd: Int32 = 2000

    /// The first process inside. All others descend from it, and the kernel kills them when it ends.
    package let root: ProcessID
    /// As the registration had it then.
    package let sandbox: Sandbox

    package init(root: ProcessID, sandbox: Sandbox) {
        self.root = root
        self.sandbox = sandbox
    }

    /// Those of an app that still run. It removes the records of the others.
    package static func all(of bundleID: String, in volatileFolder: String) -> [RunningSandbox] {
        let folder = folder(of: bundleID, in: volatileFolder)
        return ((try? Files.list(folder)) ?? []).compactMap { name in
            guard let root = ProcessID(fileName: name) else { return nil }
            guard root.isRunning else {
                try? Files.remove("\(folder)/\(name)")
                return nil
            }
            let sandbox: Sandbox? = try? Files.read("\(folder)/\(name)", limit: Limits.documentBytes).decodeCBOR()
            return sandbox.map { RunningSandbox(root: root, sandbox: $0) }
        }
    }

    /// Kills all of an app's, and blocks until nothing in them can change a file.
    package static func endAll(of bundleID: String, in volatileFolder: String) {
        let roots = all(of: bundleID, in: volatileFolder).map(\.root)
        let handles = roots.compactMap { try? ProcessID.handle(for: $0.pid) }
        for root in roots { root.send(SIGKILL) }
        for handle in handles {
            var entry = pollfd(fd: handle.number, events: Int16(POLLIN), revents: 0)
            _ = withExtendedLifetime(handle) { poll(&entry, 1, millisecondsToEnd) }
        }
    }

    /// Signals the program and its children, whose group the first process leads from just before the program starts.
    /// Until then there is nothing to end gently.
    package func send(_ signal: Int32) {
        if root.group == root.pid {
            root.send(signal, toGroup: true)
        } else {
            root.send(SIGKILL)
        }
    }

    /// Returns the path of the record.
    package func record(for bundleID: String, in volatileFolder: String) throws -> String {
        let folder = Self.folder(of: bundleID, in: volatileFolder)
        try Files.makeFolder(folder)
        try Files.replace("\(folder)/\(root.fileName)", with: [UInt8](cbor: sandbox))
        return "\(folder)/\(root.fileName)"
    }

    private static func folder(of bundleID: String, in volatileFolder: String) -> String {
        "\(volatileFolder)/sandboxes/\(bundleID)"
    }
}
