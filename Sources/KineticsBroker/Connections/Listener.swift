import Glibc
import KineticsModel
import KineticsSystem

/// Accepts connections on one socket, and binds it again if someone deletes it.
final class Listener {
    private static let acceptsPerTurn: Int = 16
    private static let pause: Duration = .milliseconds(100)
    private static let pollWithoutInotify: Duration = .seconds(2)

    /// Reports that something in the socket's folder may have been deleted, once the socket itself has been seen to.
    let checks: Changes<Void> = Changes()
    private let home: Home
    private let acceptor: Acceptor
    private let audit: any Auditing
    private let entrance: Entrance
    private let path: String
    private var watch: Watch?
    /// systemd keeps its socket listening between brokers, so that one must stay where it is.
    private var isInherited: Bool = false
    private var boundFile: FileStatus?
    private var folderWatch: Watch?
    /// Until it is set, clients wait in the socket's backlog.
    private var isAccepting: Bool = false
    private lazy var checkup: Alarm = Alarm(on: acceptor.loop) { [unowned self] in check() }

    init(at entrance: Entrance, configuration: Broker.Configuration, acceptor: Acceptor, audit: any Auditing) throws {
        self.entrance = entrance
        self.acceptor = acceptor
        self.audit = audit
        home = configuration.home
        path = entrance.path(in: home)
        try bind(inherited: configuration.inheritedListeners.first { Self.isSame($0.path, as: path) }?.socket)
    }

    /// Throws where systemd listens on a socket that is not one of this home's.
    static func checkInherited(in configuration: Broker.Configuration) throws {
        let home = configuration.home
        for path in configuration.inheritedListeners.map(\.path)
        where !isSame(path, as: home.appSocket) && !isSame(path, as: home.adminSocket) {
            throw AppKineticsError(
                .invalidArgument,
                "systemd passed the socket \(path.quoted), but this home's sockets are in \(home.run.quoted). Make appkinetics.socket agree with the service."
            )
        }
    }

    func startAccepting() {
        isAccepting = true
        watch?.change(to: interest)
    }

    private var interest: Watch.Events { isAccepting ? .readable : [] }

    private static func isSame(_ path: String, as other: String) -> Bool {
        (try? Path.resolved(path)).map { $0 == (try? Path.resolved(other)) } ?? (path == other)
    }

    func stop() {
        checkup.cancel()
        watch = nil
        folderWatch = nil
        if isStillBound, !isInherited { try? Files.remove(path) }
    }

    /// A user may have few inotify instances, so the socket of a sandbox is looked at only when one is started.
    private var isWatched: Bool { entrance == .apps || entrance == .administration }

    var isStillBound: Bool { boundFile.flatMap { try? Files.status(path)?.isSameFile(as: $0) } ?? false }

    private func bind(inherited: Descriptor? = nil) throws {
        try Files.makePrivateFolder(Path.parent(of: path))
        isInherited = inherited != nil && Files.exists(path)
        let socket = try (isInherited ? inherited : nil) ?? UnixSocket.listen(at: path)
        boundFile = try Files.status(path)
        watch = try Watch(socket, for: interest, on: acceptor.loop) { [unowned self] _ in accept(from: socket) }
        guard isWatched else { return }
        folderWatch = try? Watch.folders(.events(ofFolders: [Path.parent(of: path), home.run]), on: acceptor.loop) {
            [unowned self] in
            // Not at once, which would fight a removal of the whole folder.
            checkup.set(noLaterThan: .now + Self.pause)
        }
        // The first check also covers a deletion before the watch began.
        checkup.set(after: Self.pause)
    }

    private func check() {
        defer { checks.report(()) }
        watch?.change(to: interest)
        if isWatched, folderWatch == nil { checkup.set(after: Self.pollWithoutInotify) }
        guard !isStillBound, Files.exists(home.data) else { return }
        do {
            try bind()
            audit.note("The socket \(path.quoted) had vanished, and is bound again.")
        } catch {
            checkup.set(after: Self.pollWithoutInotify)
        }
    }

    private func accept(from listener: Descriptor) {
        for _ in 0..<Self.acceptsPerTurn {
            do {
                acceptor.admit(try UnixSocket.accept(from: listener), through: entrance)
            } catch {
                guard AppKineticsError(wrapping: error).systemCode != EAGAIN else { return }
                // Out of descriptors or memory. The socket stays readable, so listening on would spin.
                watch?.change(to: [])
                checkup.set(noLaterThan: .now + Self.pause)
                return
            }
        }
    }
}
