import KineticsProtocol
import KineticsSystem

/// Reads the installed app files whenever they may have changed, one scan at a time, and hands each scan to `DropIns`.
final class DropInWatcher {
    /// Lets a package manager finish.
    private static let settling: Duration = .milliseconds(100)
    private static let pollWithoutInotify: Duration = .seconds(5)
    /// A package's other files may come after its app file, and they are not watched.
    private static let retries: [Duration] = [.seconds(1), .seconds(5), .seconds(30)]

    private let folders: [String]
    private let dropIns: DropIns
    private let registry: Registry
    private let loop: EventLoop
    private var watch: Watch?
    private var isStale: Bool = true
    /// When the running scan began.
    private var scanStart: Instant?
    private var waiters: [Promise<Void>] = []
    private var remainingRetries: ArraySlice<Duration> = DropInWatcher.retries[...]
    private var hasScanFailed: Bool = false
    private var isStopped: Bool = false
    private lazy var alarm: Alarm = Alarm(on: loop) { [unowned self] in
        isStale = true
        scanIfStale()
    }

    init(folders: [String], dropIns: DropIns, registry: Registry, on loop: EventLoop) {
        self.folders = folders
        self.dropIns = dropIns
        self.registry = registry
        self.loop = loop
        registry.appChanges.subscribe(self) { watcher, change in
            if watcher.dropIns.isAffected(by: change) { watcher.noteChange() }
        }
    }

    func stop() {
        isStopped = true
        watch = nil
        alarm.cancel()
        releaseWaiters()
    }

    /// Returns once the changes that are known have been applied, or once a disk has kept it waiting too long.
    func settle(rereading: Bool = false) async {
        if rereading { isStale = true }
        scanIfStale()
        guard let scanStart, Instant.now < scanStart + Limits.programLookUp else { return }
        let settled = Promise<Void>()
        waiters.append(settled)
        let deadline = Alarm(on: loop) { settled.succeed(()) }
        deadline.set(at: scanStart + Limits.programLookUp)
        try? await settled.value
        deadline.cancel()
    }

    /// Whether a scan has been waiting for a disk for so long that what is known is out of date.
    var isStuck: Bool { scanStart.map { Instant.now >= $0 + Limits.programLookUp } ?? false }

    /// Whether the app's registration is all that the installed files say of it. Call it after `settle`.
    func isUpToDate(_ bundleID: String) -> Bool {
        guard registry.apps[bundleID]?.registration.dropIn != nil else { return true }
        return !isStuck && !hasScanFailed && dropIns.request(for: bundleID) != nil
    }

    private func noteChange() {
        guard !isStopped else { return }
        isStale = true
        remainingRetries = Self.retries[...]
        alarm.set(noLaterThan: .now + Self.settling)
    }

    private func scanIfStale() {
        guard isStale, scanStart == nil, !isStopped else { return }
        isStale = false
        scanStart = .now
        alarm.cancel()
        loop.spawn { [self] in
            hasScanFailed = (try? await scan()) == nil
            scanStart = nil
            guard !isStopped else { return }
            if watch == nil, !folders.isEmpty { alarm.set(after: Self.pollWithoutInotify) }
            if dropIns.hasFaults, let delay = remainingRetries.popFirst() { alarm.set(noLaterThan: .now + delay) }
            if isStale, !waiters.isEmpty {
                scanIfStale()
            } else {
                if isStale { alarm.set(noLaterThan: .now + Self.settling) }
                releaseWaiters()
            }
        }
    }

    private func scan() async throws {
        let registered = registry.apps.all.compactMap(\.registration.dropIn).sorted()
        guard !folders.isEmpty || !registered.isEmpty else { return }
        let reading = Promise<DropInScan>()
        try startThread(named: "kinetics-apps") { [folders] in
            reading.succeed(DropInScan(of: folders, registered: registered))
        }
        let scan = try await reading.value
        guard !isStopped else { return }
        watch = try? scan.events.map { try Watch.folders($0, on: loop) { [unowned self] in noteChange() } }
        await dropIns.apply(scan)
    }

    private func releaseWaiters() {
        for waiter in exchange(&waiters, with: []) { waiter.succeed(()) }
    }
}
