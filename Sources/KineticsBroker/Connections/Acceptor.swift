import KineticsModel
import KineticsProtocol
import KineticsSystem
import KineticsTransport

/// Makes a connection of each socket that a listener accepts, if there is room for it.
struct Acceptor {
    /// Kept free for attachments and for the broker's own files.
    private static let descriptorReserve: Int = Limits.bufferedDescriptors + 64

    let handlers: ConnectionReader.Handlers
    let sandboxes: SandboxWarden
    let loop: EventLoop

    private var clients: Clients { handlers.clients }

    func admit(_ socket: Descriptor, through entrance: Entrance) {
        let isAdmin = entrance == .administration
        // Thousands may be waiting to be accepted, and those that have left must not hold up the rest.
        guard isAdmin || !UnixSocket.hasHungUp(socket) else { return }
        var connection: Connection?
        do {
            // A client that has already exited is no fault.
            guard let process = ProcessID(pid: try UnixSocket.peerOfSameUser(socket)) else { return }
            try makeRoom(for: socket, isAdmin: isAdmin)
            let stream = FrameStream(socket, on: loop)
            let admitted = Connection(transport: stream, process: process, isAdmin: isAdmin, among: clients)
            connection = admitted
            if case .sandbox(let bundleID) = entrance { try sandboxes.admit(admitted, as: bundleID) }
            admitted.wasInTerminalForeground = process.isInTerminalForeground ?? false
            try stream.start(delegate: ConnectionReader(admitted, stream: stream, handlers: handlers, on: loop))
        } catch {
            clients.audit.record(.refused, app: nil, "\(error)")
            try? socket.sendBestEffort(ControlMessage(Refused(error: WireError(error))).frames()[0])
            connection?.close()
        }
    }

    /// The kernel gives out the lowest free number, so a high one means that few are left.
    private func makeRoom(for socket: Descriptor, isAdmin: Bool) throws {
        let limit = DescriptorLimit.current
        let reserve = min(Self.descriptorReserve, limit / 3) / (isAdmin ? 2 : 1)
        guard socket.number >= limit - reserve || clients.strangers.connections.count >= Limits.anonymousConnections
        else { return }
        let busiest = clients.accounts.max { $0.value.connections.count < $1.value.connections.count }
        let culprit = busiest.map { " The most, \($0.value.connections.count), belong to \($0.key)." } ?? ""
        let error = AppKineticsError(
            .limitExceeded, "The broker has too many connections.\(culprit) See them with: appkinetics status")
        guard let oldest = clients.strangers.connections.first, socket.number < limit - reserve / 4 else { throw error }
        oldest.refuse(error, audited: false)
    }
}
