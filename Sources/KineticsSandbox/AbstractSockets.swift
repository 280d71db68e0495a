import CLinux
import Glibc
import KineticsModel
import KineticsSystem

/// Abstract sockets belong to the network, so a sandbox that is allowed that has to be kept from them in another way.
package enum AbstractSockets {
    /// Whoever reaches X11 or a session bus can do all that the user can.
    private static let sessionPrefixes: [String] = ["@/tmp/.X11-unix/", "@/tmp/dbus-", "@/tmp/.ICE-unix/"]

    package static var canBeShutOut: Bool { ak_can_scope_abstract_sockets() }

    /// Keeps what the thread starts from them. On a kernel that cannot, it throws if any of them matters.
    static func shutOut(from thread: ParentThread) throws {
        guard canBeShutOut else {
            guard let socket = try openSessionSocket() else { return }
            throw AppKineticsError(
                .launchFailed,
                "With the network, a sandbox on this kernel would reach your desktop session at \(socket.quoted).\nTake away --allow network, or use Linux 6.12 or later with Landlock."
            )
        }
        var failure: Int32 = 0
        thread.run { if ak_scope_abstract_sockets() != 0 { failure = errno } }
        guard failure == 0 else { throw AppKineticsError(errno: failure, "keep the sandbox from abstract sockets") }
    }

    private static func openSessionSocket() throws -> String? {
        let table = String(decoding: try Files.read("/proc/net/unix", limit: 64 << 20), as: UTF8.self)
        let names = table.fields(separatedBy: "\n").compactMap { $0.fields(separatedBy: " ").last }
        return names.first { sessionPrefixes.contains(where: $0.hasPrefix) }
    }
}
