import Glibc
import KineticsModel

/// What systemd hands a service, and what it wants to hear back. See sd_listen_fds(3) and sd_notify(3).
package enum ServiceManager {
    /// The listening sockets that were passed to this very process. Call it once.
    package static func takeListeners() throws -> [(path: String, socket: Descriptor)] {
        guard Environment["LISTEN_PID"] == String(getpid()),
            let count = Environment["LISTEN_FDS"].flatMap({ Int32($0) }), count > 0
        else { return [] }
        return try (3..<3 + count).map { number in
            let socket = Descriptor(number, name: "a socket from systemd")
            try systemCall("take a socket from systemd") { fcntl(number, F_SETFD, FD_CLOEXEC) }
            try socket.setNonblocking()
            var address = sockaddr_un()
            var size = socklen_t(MemoryLayout<sockaddr_un>.size)
            try withUnsafeMutablePointer(to: &address) { pointer in
                _ = try pointer.withMemoryRebound(to: sockaddr.self, capacity: 1) { raw in
                    try systemCall("take a socket from systemd") { getsockname(number, raw, &size) }
                }
            }
            return (withUnsafeBytes(of: address.sun_path) { String(native: $0.prefix { $0 != 0 }) }, socket)
        }
    }

    /// How often to say that the service is alive, or nil where nobody is watching.
    package static var watchdogInterval: Duration? {
        guard Environment["WATCHDOG_PID"] ?? String(getpid()) == String(getpid()),
            let limit = Environment["WATCHDOG_USEC"].flatMap({ Int64($0) }), limit > 0
        else { return nil }
        return .microseconds(limit / 2)
    }

    /// Sends a state such as "READY=1". It never blocks, and ignores failure, since systemd notices a missing message.
    package static func notify(_ state: String) {
        guard var path = Environment["NOTIFY_SOCKET"]?.nativeBytes else { return }
        var address = sockaddr_un()
        address.sun_family = sa_family_t(AF_UNIX)
        guard path.count < MemoryLayout.size(ofValue: address.sun_path) else { return }
        if path[0] == UInt8(ascii: "@") { path[0] = 0 }
        withUnsafeMutableBytes(of: &address.sun_path) { $0.copyBytes(from: path) }
        let number = socket(AF_UNIX, Int32(SOCK_DGRAM.rawValue | SOCK_CLOEXEC.rawValue | SOCK_NONBLOCK.rawValue), 0)
        guard number >= 0 else { return }
        defer { close(number) }
        withUnsafePointer(to: &address) { pointer in
            pointer.withMemoryRebound(to: sockaddr.self, capacity: 1) {
                _ = sendto(
                    number, state, state.utf8.count, Int32(MSG_NOSIGNAL), $0,
                    socklen_t(MemoryLayout<sa_family_t>.size + path.count))
            }
        }
    }
}
