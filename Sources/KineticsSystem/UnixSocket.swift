import CLinux
import Glibc
import KineticsModel

/// Local stream sockets. All are non-blocking.
package enum UnixSocket {
    private static let type: Int32 = Int32(SOCK_STREAM.rawValue | SOCK_NONBLOCK.rawValue | SOCK_CLOEXEC.rawValue)

    /// Two connected sockets. Each takes that many unread bytes, as far as `net.core.wmem_max` allows.
    package static func pair(holding bytes: Int) throws -> (first: Descriptor, second: Descriptor) {
        var ends: [Int32] = [-1, -1]
        try systemCall("make a socket pair") { socketpair(AF_UNIX, type, 0, &ends) }
        var size = Int32(bytes)
        for end in ends { setsockopt(end, SOL_SOCKET, SO_SNDBUF, &size, socklen_t(MemoryLayout<Int32>.size)) }
        return (Descriptor(ends[0], name: "a socket"), Descriptor(ends[1], name: "a socket"))
    }

    /// Makes it an error to send descriptors to this end. Before Linux 6.16 it does nothing.
    package static func refuseDescriptors(on socket: Descriptor) { ak_refuse_descriptors(socket.number) }

    /// Neither end can write afterwards, whoever else holds them. What was written can still be read.
    package static func shutDown(_ socket: Descriptor) { shutdown(socket.number, Int32(SHUT_RDWR)) }

    package static func listen(at path: String) throws -> Descriptor {
        let socket = try make(named: path.quoted)
        // The socket is bound under another name first, so that no client finds a socket that does not listen yet.
        let staged = Path.parent(of: path) + "/.binding"
        try Files.remove(staged)
        try withAddress(of: staged) { address, size in
            try systemCall("bind \(path.quoted)") { bind(socket.number, address, size) }
        }
        let native = try staged.cString()
        try systemCall("protect \(path.quoted)") { chmod(native, 0o600) }
        try systemCall("listen at \(path.quoted)") { Glibc.listen(socket.number, SOMAXCONN) }
        try Files.rename(staged, to: path)
        return socket
    }

    /// Fails with `EAGAIN` while the listener's backlog is full.
    package static func connect(to path: String) throws -> Descriptor {
        let socket = try make(named: "the broker's socket")
        try withAddress(of: path) { address, size in
            try systemCall("connect to \(path.quoted)") { Glibc.connect(socket.number, address, size) }
        }
        return socket
    }

    package static func accept(from listener: Descriptor) throws -> Descriptor {
        Descriptor(try systemCall("accept a connection") { ak_accept(listener.number) }, name: "a connection")
    }

    /// Whether the other end has been closed, so that no answer could reach it.
    package static func hasHungUp(_ socket: Descriptor) -> Bool {
        var entry = pollfd(fd: socket.number, events: 0, revents: 0)
        return withExtendedLifetime(socket) { poll(&entry, 1, 0) == 1 } && entry.revents & Int16(POLLHUP) != 0
    }

    /// The process at the other end, or an error if it belongs to another user.
    package static func peerOfSameUser(_ socket: Descriptor) throws -> pid_t {
        var pid: pid_t = 0
        var user: uid_t = 0
        try systemCall("identify the peer") { ak_peer_credentials(socket.number, &pid, &user) }
        guard user == geteuid() else {
            throw AppKineticsError(
                .notAllowed,
                "The other end of the socket is user \(user), and this is user \(geteuid()). Each user needs a broker of their own."
            )
        }
        return pid
    }

    /// The kernel memory taken by what the peer has not read yet. Zero means that the peer has also received every
    /// descriptor that was sent.
    package static func unreadBytes(of socket: Descriptor) -> Int { max(0, Int(ak_unread_output(socket.number))) }

    /// What has been written to this end, and not read from it yet.
    package static func waitingBytes(in socket: Descriptor) -> Int { max(0, Int(ak_unread_input(socket.number))) }

    private static func make(named name: String) throws -> Descriptor {
        Descriptor(try systemCall("make a socket") { socket(AF_UNIX, type, 0) }, name: name)
    }

    private static func withAddress(of path: String, _ body: (UnsafePointer<sockaddr>, socklen_t) throws -> Void) throws
    {
        var address = sockaddr_un()
        address.sun_family = sa_family_t(AF_UNIX)
        // An address holds 107 bytes. A longer path is reached through a descriptor of its folder.
        let isLong = path.nativeBytes.count >= MemoryLayout.size(ofValue: address.sun_path)
        let folder = isLong ? try Files.open(Path.parent(of: path), AK_O_PATH | O_DIRECTORY) : nil
        let short = folder.map { "\($0.shortPath)/\(Path.name(of: path))" } ?? path
        withUnsafeMutableBytes(of: &address.sun_path) { $0.copyBytes(from: short.nativeBytes.prefix($0.count - 1)) }
        try withExtendedLifetime(folder) {
            try withUnsafePointer(to: &address) {
                try $0.withMemoryRebound(to: sockaddr.self, capacity: 1) {
                    try body($0, socklen_t(MemoryLayout<sockaddr_un>.size))
                }
            }
        }
    }
}

extension Descriptor {
    /// One attempt to write to a socket, which cannot raise SIGPIPE.
    package func sendBestEffort(_ bytes: [UInt8]) { ak_send(number, bytes, bytes.count, nil, 0) }
}
