import KineticsModel
import KineticsProtocol
import KineticsSystem

/// One client, as the rest of the broker sees it: what it has proved, and the way to write to it.
final class Connection {
    /// What the handshake has proved.
    struct Identity {
        let bundleID: String
        let role: KeyRole
        let publicKey: [UInt8]
    }

    private enum State {
        /// It has proved no key. On the admin socket it may administer, once it has said hello.
        case anonymous(hasGreeted: Bool)
        case proven(Identity)
        /// It has named its run, and takes part in channels. It may still prove a better key.
        case attached(Identity, Endpoint)
        /// The bundle ID is kept for the messages that tell others of its end.
        case closed(bundleID: String?)
    }

    let transport: any BufferedTransport
    let process: ProcessID
    let isAdmin: Bool
    /// When it connected, on `bootClock`. Its process is at least that old, even if it hides its start.
    let connectedAt: Int64 = bootClock
    /// As it was on connecting, before the process hid itself.
    var wasInTerminalForeground: Bool = false
    /// The program, as it was before the process hid it.
    var executable: String?
    /// Whether it had another mount namespace then, where a path may lead to any other file.
    var hasOwnMounts: Bool = false
    /// The program with its arguments and script, where those have been needed.
    var program: RunningProgram?
    /// Whether it has shown the ticket of a launch, which a process cannot get by imitating a program.
    var hasTicket: Bool = false
    /// The app in whose sandbox it runs.
    var sandbox: String?
    /// The app that its hello named, for the audit log.
    var claimedApp: String?
    var activation: Activator.Admission?
    var account: Account
    var usage: Usage = Usage()
    var relayEnds: Set<Relay.End> = []
    var sentState: AppState?
    private(set) var presence: Presence = Presence()
    /// Whether it has ever stayed to take work. One that is closing no longer says so.
    private(set) var hasTakenWork: Bool = false
    var isDismissed: Bool = false
    /// What it understands beyond version 1 of the protocol.
    private(set) var features: [Feature]?
    /// As it has said on attaching.
    private(set) var library: Version?
    /// It stays set, since a debugger may have changed the process.
    var hasBeenTraced: Bool = false
    /// The role in which it was last checked for compliance.
    var examinedRole: KeyRole?

    private var state: State = .anonymous(hasGreeted: false)
    private let clients: Clients

    init(transport: any BufferedTransport, process: ProcessID, isAdmin: Bool, among clients: Clients) {
        self.transport = transport
        self.process = process
        self.isAdmin = isAdmin
        self.clients = clients
        account = isAdmin ? clients.administrators : clients.strangers
        clients.add(self)
    }

    // MARK: What it has proved

    var identity: Identity? {
        switch state {
        case .proven(let identity), .attached(let identity, _): identity
        case .anonymous, .closed: nil
        }
    }

    var endpoint: Endpoint? {
        if case .attached(_, let endpoint) = state { endpoint } else { nil }
    }

    var bundleID: String? {
        if case .closed(let bundleID) = state { bundleID } else { identity?.bundleID }
    }

    /// Whether it has proved that its container is open, and attached.
    var isOpen: Bool {
        if case .attached(let identity, _) = state { identity.role == .channel } else { false }
    }

    var isAdministrator: Bool {
        switch state {
        case .anonymous(let hasGreeted): isAdmin && hasGreeted
        case .proven, .attached: isAdmin
        case .closed: false
        }
    }

    var isClosed: Bool {
        if case .closed = state { true } else { false }
    }

    /// The app that it acts for, if it may call others at all.
    func openApp() throws -> String {
        guard isOpen, let bundleID else {
            throw AppKineticsError(.notAuthorized, "An app must open its container before it can call another.")
        }
        return bundleID
    }

    // MARK: Changes of state

    func noteGreeting() {
        if case .anonymous = state { state = .anonymous(hasGreeted: true) }
    }

    func prove(_ identity: Identity) throws {
        guard !isClosed else { return }
        try clients.assign(self, to: identity.bundleID)
        state = endpoint.map { .attached(identity, $0) } ?? .proven(identity)
    }

    /// Throws what `attach` would.
    func checkAttachment(_ request: Attach) throws -> Identity {
        guard let identity, endpoint == nil || endpoint?.instance == request.instance else {
            throw AppKineticsError.violation("a second instance on one connection")
        }
        let offered = request.features ?? []
        guard offered.count <= Limits.featuresPerProcess,
            offered.allSatisfy({ $0.rawValue.utf8.count <= Limits.featureNameBytes })
        else {
            throw AppKineticsError(
                .limitExceeded,
                "A process can offer \(Limits.featuresPerProcess) features of \(Limits.featureNameBytes) bytes each at most."
            )
        }
        return identity
    }

    func attach(_ request: Attach) throws {
        let identity = try checkAttachment(request)
        library = try Version(request.library ?? "0.1.0")
        features = request.features
        state = .attached(identity, Endpoint(bundleID: identity.bundleID, process: process, instance: request.instance))
    }

    func announce(_ announced: Presence) throws {
        guard announced.services.count <= Limits.servicesPerApp else { throw Presence.tooManyServices }
        guard announced.interests?.count ?? 0 <= Limits.topicsPerApp else { throw Interest.tooMany }
        for interest in announced.interests ?? [] { try interest.check() }
        presence = announced
        if announced.isResident || !announced.services.isEmpty { hasTakenWork = true }
        // These are only shown, so what is too much is dropped.
        presence.fullCallers = announced.fullCallers.map { names in
            names.prefix(Limits.fullCallersPerProcess).filter { (try? Identifier.checkBundleID($0)) != nil }
        }
        presence.prompts = announced.prompts?.prefix(PendingPrompt.most).filter {
            $0.app.utf8.count + $0.question.utf8.count + $0.shownBy.count <= Limits.approvalBytes
        }
        clients.changes.report(.announced(self))
    }

    /// Says why, and closes.
    func refuse(_ error: AppKineticsError, audited: Bool = true) {
        guard !isClosed else { return }
        if audited {
            clients.audit.record(.refused, app: bundleID ?? claimedApp, "Process \(process.pid): \(error.message)")
        }
        send(Refused(error: WireError(error)))
        close()
    }

    func close() {
        guard !isClosed else { return }
        let endpoint = endpoint
        hangUp()
        clients.remove(self)
        clients.closings.report(self)
        if let endpoint { clients.changes.report(.departed(self, endpoint)) }
    }

    /// Closes without telling the rest of the broker.
    func hangUp() {
        transport.close()
        state = .closed(bundleID: bundleID)
    }

    // MARK: Sending

    func send(_ notice: some Notice, with descriptor: Descriptor? = nil) {
        do {
            send(frames: try ControlMessage(notice).frames(), with: descriptor)
        } catch {
            clients.audit.note("A message to process \(process.pid) could not be encoded: \(error)")
        }
    }

    /// The descriptor goes with the last frame.
    func send(frames: [[UInt8]], with descriptor: Descriptor? = nil) {
        for frame in frames.dropLast() { transport.send(frame) }
        if let last = frames.last { transport.send(last, descriptors: descriptor.map { [$0] } ?? []) }
        chargeOutput()
    }

    /// Charges the app for what waits to be written to it.
    func chargeOutput() {
        var present = usage
        present.outputBytes = transport.queuedBytes
        present.queuedDescriptors = transport.queuedDescriptors
        charge(present)
    }

    func charge(_ present: Usage) {
        if present != usage, !isClosed { clients.charge(self, present) }
    }

    var overLimit: AppKineticsError {
        AppKineticsError(
            .limitExceeded,
            "\(bundleID ?? "This client") has more buffered in the broker than it may. It must finish its frames and read its answers."
        )
    }
}
