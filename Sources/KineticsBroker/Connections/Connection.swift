import KineticsModel
import KineticsProtocol
import KineticsSystem
import KineticsTransport

/// One client. Whatever goes wrong here ends this connection and nothing else.
final class Connection: FrameStreamDelegate {
    /// What the handshake has proved.
    struct Identity {
        let bundleID: String
        let role: KeyRole
        let publicKey: [UInt8]
    }

    /// Kept free for attachments and for the broker's own files.
    private static let descriptorReserve: Int = Limits.bufferedDescriptors + 64
    private static let strangerInputLimit: Int = 4096

    let stream: FrameStream
    let process: ProcessID
    /// When it connected, on `bootClock`. Its process is at least that old, even if it hides its start.
    let connectedAt: Int64 = bootClock
    /// As it was on connecting, before the process hid itself.
    let wasInTerminalForeground: Bool
    let isAdmin: Bool
    var account: Account
    var usage: Usage = Usage()
    var identity: Identity?
    /// Set by `Attach`. Until then the connection takes no part in channels.
    var endpoint: Endpoint?
    var presence: Presence = Presence()
    var activation: Activator.Admission?
    /// The program, as it was before the process hid it.
    var executable: String?
    var relayEnds: Set<Relay.End> = []

    private let broker: Broker
    private let router: Router
    private var greeting: Greeting = Greeting()
    private var assembler: ControlAssembler = ControlAssembler()
    private var deadline: Alarm?
    private var sentState: AppState?
    private var owesState: Bool = false

    private init(_ socket: Descriptor, process: ProcessID, isAdmin: Bool, broker: Broker) {
        (self.process, self.isAdmin, self.broker, router) = (process, isAdmin, broker, broker.router)
        wasInTerminalForeground = process.isInTerminalForeground ?? false
        stream = FrameStream(socket, on: broker.loop)
        account = isAdmin ? broker.clients.administrators : broker.clients.strangers
    }

    static func admit(_ socket: Descriptor, isAdmin: Bool, broker: Broker) {
        do {
            // A client that has already exited is no fault.
            guard let process = ProcessID(pid: try UnixSocket.peerOfSameUser(socket)) else { return }
            try makeRoom(for: socket, isAdmin: isAdmin, clients: broker.clients)
            let connection = Connection(socket, process: process, isAdmin: isAdmin, broker: broker)
            try connection.stream.start(delegate: connection)
            broker.clients.add(connection)
            connection.deadline = Alarm(on: broker.loop) { [unowned connection] in
                connection.refuse(
                    AppKineticsError(.timedOut, "The handshake took longer than \(Limits.handshake.inSeconds)."))
            }
            connection.deadline?.set(after: Limits.handshake)
        } catch {
            broker.audit.record(.refused, app: nil, "\(error)")
            try? socket.sendBestEffort(ControlMessage(Refused(error: WireError(error))).frames()[0])
        }
    }

    /// The kernel gives out the lowest free number, so a high one means that few are left.
    private static func makeRoom(for socket: Descriptor, isAdmin: Bool, clients: Clients) throws {
        let limit = DescriptorLimit.current
        let reserve = min(descriptorReserve, limit / 3) / (isAdmin ? 2 : 1)
        guard socket.number >= limit - reserve || clients.strangers.connections.count >= Limits.anonymousConnections
        else { return }
        let busiest = clients.accounts.max { $0.value.connections.count < $1.value.connections.count }
        let culprit = busiest.map { " The most, \($0.value.connections.count), belong to \($0.key)." } ?? ""
        let error = AppKineticsError(
            .limitExceeded, "The broker has too many connections.\(culprit) See them with: appkinetics status")
        guard let oldest = clients.strangers.connections.first, socket.number < limit - reserve / 4 else { throw error }
        oldest.refuse(error, audited: false)
    }

    var bundleID: String? { identity?.bundleID }
    /// Whether it has proved that its container is open, and attached.
    var isOpen: Bool { identity?.role == .channel && endpoint != nil }
    var isAdministrator: Bool { isAdmin && greeting.hasBegun }

    // MARK: Sending

    func send(_ notice: some Notice) { send { try ControlMessage(notice) } }

    func send(_ message: () throws -> ControlMessage) {
        do {
            for frame in try message().frames() { stream.send(frame) }
            updateUsage()
        } catch {
            broker.audit.note("A message to process \(process.pid) could not be encoded: \(error)")
        }
    }

    /// Sends the app's state if it has changed. A peer that is not reading gets only the latest, once it does.
    func sendState() {
        guard endpoint != nil else { return }
        owesState = stream.isBlocked
        guard !owesState, case let state = broker.state(for: self), state != sentState else { return }
        sentState = state
        send(state)
    }

    func updateUsage() {
        guard stream.isOpen else { return }
        let present = Usage(
            outputBytes: stream.queuedBytes, inputBytes: stream.unfinishedBytes + assembler.parts.count,
            inputDescriptors: stream.unfinishedDescriptors, queuedDescriptors: stream.queuedDescriptors,
            unreadDescriptors: usage.unreadDescriptors)
        if present != usage { broker.clients.charge(self, present) }
    }

    func cancelDeadline() { deadline.take()?.cancel() }

    /// Says why, and hangs up.
    func refuse(_ error: AppKineticsError, audited: Bool = true) {
        guard stream.isOpen else { return }
        if audited {
            broker.audit.record(
                .refused, app: bundleID ?? greeting.claimedApp, "Process \(process.pid): \(error.message)")
        }
        send(Refused(error: WireError(error)))
        stream.close()
        depart()
    }

    // MARK: FrameStreamDelegate

    func received(_ frame: Frame) throws {
        switch frame.kind {
        case .channel: try router.relay(frame, from: self)
        case .hello, .handshake: try greeting.advance(with: frame, on: self, broker: broker)
        case .control, .controlPart:
            guard identity != nil || isAdministrator else {
                throw AppKineticsError(
                    .notAllowed, "This connection has not proved a key, and the app socket cannot administer.")
            }
            guard !account.usage.isExcessive else { throw overdraft }
            let limit = isAdmin ? Limits.parameterBytes : Limits.appRequestBytes
            if let message = try assembler.add(frame, limit: limit) {
                try broker.operations.handle(message, from: self)
            }
            updateUsage()
        case nil: throw AppKineticsError.violation("a frame of an unknown kind")
        }
    }

    func streamEnded(error: AppKineticsError?) {
        if let error { refuse(error) } else { depart() }
    }

    func streamProgressed() {
        updateUsage()
        if stream.unfinishedBytes > 0,
            account.usage.isExcessive
                || (identity == nil && !isAdmin
                    && (stream.unfinishedBytes > Self.strangerInputLimit || stream.unfinishedDescriptors > 0))
        {
            return refuse(overdraft)
        }
        if owesState { sendState() }
        if !account.starved.isEmpty { router.feedStarved(of: account) }
    }

    func mayPass(descriptors count: Int) -> Bool {
        if account.usage.mayPass(descriptors: count, within: broker.clients.total) { return true }
        broker.clients.recountUnreadDescriptors()
        return account.usage.mayPass(descriptors: count, within: broker.clients.total)
    }

    func passed(descriptors count: Int) {
        var raised = usage
        raised.unreadDescriptors += count
        broker.clients.charge(self, raised)
    }

    private var overdraft: AppKineticsError {
        AppKineticsError(
            .limitExceeded,
            "\(bundleID ?? "This client") has more buffered in the broker than it may. It must finish its frames and read its answers."
        )
    }

    private func depart() {
        cancelDeadline()
        broker.clients.remove(self)
        if isAdmin { broker.monitor.remove(self) }
        guard endpoint != nil else { return }
        router.departed(self)
        broker.launcher.departed(self)
        if broker.lock.departed(self) || presence.groupKeyEpoch != nil { broker.stateChanged() }
    }
}
