import Glibc
import KineticsModel
import KineticsSystem

/// Accepts connections on one of the two sockets, and binds it again if someone deletes it.
final class Listener {
    private static let acceptsPerTurn: Int = 16
    private static let pause: Duration = .milliseconds(100)
    private static let pollWithoutInotify: Duration = .seconds(2)

    private unowned let broker: Broker
    private let isAdmin: Bool
    private let path: String
    private var watch: Watch?
    /// systemd keeps its socket listening between brokers, so that one must stay where it is.
    private var isInherited: Bool = false
    private var boundFile: FileStatus?
    private var folderWatch: Watch?
    private lazy var checkup: Alarm = Alarm(on: broker.loop) { [unowned self] in check() }

    init(isAdmin: Bool, broker: Broker) throws {
        (self.isAdmin, self.broker) = (isAdmin, broker)
        path = isAdmin ? broker.home.adminSocket : broker.home.appSocket
        let inherited = broker.configuration.inheritedListeners.first { Self.isSame($0.path, as: path) }?.socket
        try bind(inherited: inherited)
    }

    static func isSame(_ path: String, as other: String) -> Bool {
        (try? Path.resolved(path)).map { $0 == (try? Path.resolved(other)) } ?? (path == other)
    }

    func stop() {
        checkup.cancel()
        (watch, folderWatch) = (nil, nil)
        if isStillBound, !isInherited { try? Files.remove(path) }
    }

    private var isStillBound: Bool { boundFile.flatMap { try? Files.status(path)?.isSameFile(as: $0) } ?? false }

    private func bind(inherited: Descriptor? = nil) throws {
        try Files.makePrivateFolder(Path.parent(of: path))
        isInherited = inherited != nil && Files.exists(path)
        let socket = try (isInherited ? inherited : nil) ?? UnixSocket.listen(at: path)
        boundFile = try Files.status(path)
        watch = try Watch(socket, for: .readable, on: broker.loop) { [unowned self] _ in accept(from: socket) }
        folderWatch = try? Watch.folders([Path.parent(of: path), broker.home.run], on: broker.loop) { [unowned self] in
            // Not at once, which would fight a removal of the whole folder.
            checkup.set(noLaterThan: .now + Self.pause)
        }
        // The first check also covers a deletion before the watch began.
        checkup.set(after: Self.pause)
    }

    private func check() {
        watch?.change(to: .readable)
        if folderWatch == nil { checkup.set(after: Self.pollWithoutInotify) }
        guard !isStillBound, Files.exists(broker.home.data) else { return }
        do {
            try bind()
            broker.audit.note("The socket \(path.quoted) had vanished, and is bound again.")
        } catch {
            checkup.set(after: Self.pollWithoutInotify)
        }
    }

    private func accept(from listener: Descriptor) {
        for _ in 0..<Self.acceptsPerTurn {
            do {
                Connection.admit(try UnixSocket.accept(from: listener), isAdmin: isAdmin, broker: broker)
            } catch {
                guard AppKineticsError(wrapping: error).systemCode != EAGAIN else { return }
                // Out of descriptors or memory. The socket stays readable, so listening on would spin.
                watch?.change(to: [])
                return checkup.set(noLaterThan: .now + Self.pause)
            }
        }
    }
}
