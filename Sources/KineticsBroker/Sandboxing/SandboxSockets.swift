import KineticsSystem

/// The sockets of the apps whose programs run in sandboxes.
///
/// A sandbox is given the folder of its app's socket, so that it finds the next broker's socket too. That is why such a
/// folder is never removed.
final class SandboxSockets {
    private let home: Home
    private let laneMaker: SocketPairMaker
    private let makeListener: (Entrance) throws -> Listener
    private var listeners: [String: Listener] = [:]
    private var isAccepting: Bool = false

    /// It listens for the sandboxes that may have outlived the last broker.
    init(
        home: Home, registry: Registry, laneMaker: SocketPairMaker,
        makeListener: @escaping (Entrance) throws -> Listener
    ) {
        self.home = home
        self.laneMaker = laneMaker
        self.makeListener = makeListener
        for bundleID in (try? Files.list(home.sandboxSockets)) ?? [] where registry.apps[bundleID] != nil {
            listeners[bundleID] = try? makeListener(.sandbox(bundleID: bundleID))
        }
    }

    func startAccepting() {
        isAccepting = true
        for listener in listeners.values { listener.startAccepting() }
    }

    func stop() {
        for listener in exchange(&listeners, with: [:]).values { listener.stop() }
    }

    /// Call it before a sandbox of the app is made.
    func prepare(for bundleID: String) throws {
        guard listeners[bundleID]?.isStillBound != true else { return }
        listeners.removeValue(forKey: bundleID)?.stop()
        let listener = try makeListener(.sandbox(bundleID: bundleID))
        listeners[bundleID] = listener
        if isAccepting { listener.startAccepting() }
        laneMaker.issuePermitAgain()
    }
}
