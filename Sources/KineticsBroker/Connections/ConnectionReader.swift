import KineticsModel
import KineticsProtocol
import KineticsSystem
import KineticsTransport

/// Reads one client's socket, and hands each frame to the part that it is for. Whatever goes wrong here ends this
/// connection and nothing else.
///
/// A connection's frames are handled in order. While one waits for the disk, the socket is not read, so the client
/// waits for its own request and nobody else does.
final class ConnectionReader: FrameStreamDelegate {
    /// What every reader hands frames to.
    struct Handlers {
        let clients: Clients
        let greeter: Greeter
        let operations: Operations
        let forwarder: Forwarder
        let states: StatePublisher
        let subscriptions: Subscriptions
    }

    private static let strangerInputLimit: Int = 4096

    private let connection: Connection
    private let stream: FrameStream
    private let handlers: Handlers
    private let loop: EventLoop
    private let greeting: Greeting
    private var assembler: ControlAssembler = ControlAssembler()
    /// What is left of the last message, while the stream is paused for it.
    private var unfinishedWork: Operations.Work?
    /// Set until the client has attached, or has said that it only administers.
    private var handshakeDeadline: Alarm?

    init(_ connection: Connection, stream: FrameStream, handlers: Handlers, on loop: EventLoop) {
        self.connection = connection
        self.stream = stream
        self.handlers = handlers
        self.loop = loop
        greeting = Greeting(of: connection, greeter: handlers.greeter)
        handshakeDeadline = Alarm(on: loop) {
            connection.refuse(
                AppKineticsError(.timedOut, "The handshake took longer than \(Limits.handshake.inSeconds)."))
        }
        handshakeDeadline?.set(after: Limits.handshake)
    }

    deinit {
        loop.withLock { handshakeDeadline?.cancel() }
    }

    // MARK: FrameStreamDelegate

    func received(_ frame: Frame) throws {
        switch frame.kind {
        case .channel:
            try handlers.forwarder.forward(frame, from: connection)
        case .hello:
            try continueAfter(greeting.receiveHello(frame))
        case .handshake:
            try greeting.receiveHandshake(frame)
            continueAfter(nil)
        case .control, .controlPart:
            try receiveControl(frame)
        case nil:
            throw AppKineticsError.violation("a frame of an unknown kind")
        }
    }

    func streamEnded(error: AppKineticsError?) {
        if let error {
            connection.refuse(error)
        } else {
            connection.close()
        }
    }

    func streamProgressed() {
        chargeBuffers()
        if stream.unfinishedBytes > 0, connection.account.usage.isExcessive || isStrangerOverLimit {
            connection.refuse(connection.overLimit)
            return
        }
        handlers.states.sendIfOwed(to: connection)
        handlers.subscriptions.sendIfOwed(to: connection)
        if !connection.account.sendersAwaitingRoom.isEmpty {
            handlers.forwarder.requestDroppedFrames(for: connection.account)
        }
    }

    func mayPass(descriptors count: Int) -> Bool {
        let clients = handlers.clients
        if connection.account.usage.mayPass(descriptors: count, within: clients.total) { return true }
        clients.recountUnreadDescriptors()
        return connection.account.usage.mayPass(descriptors: count, within: clients.total)
    }

    func passed(descriptors count: Int) {
        var raised = connection.usage
        raised.unreadDescriptors += count
        connection.charge(raised)
    }

    // MARK: Control messages

    private func receiveControl(_ frame: Frame) throws {
        guard connection.identity != nil || connection.isAdministrator else {
            throw AppKineticsError(
                .notAllowed, "This connection has not proved a key, and the app socket cannot administer.")
        }
        guard !connection.account.usage.isExcessive else { throw connection.overLimit }
        let limit = connection.isAdmin ? Limits.parameterBytes : Limits.appRequestBytes
        let message = try assembler.add(frame, limit: limit)
        chargeBuffers()
        if let message { continueAfter(try handlers.operations.handle(message, from: connection)) }
    }

    /// Lets the next frame come once the rest of this one's work is done, and the app has budget left.
    private func continueAfter(_ rest: Operations.Work?) {
        // Strangers share one account, so a budget would let one of them keep the rest out. Each gets only a few hellos.
        let isStranger = connection.account === handlers.clients.strangers
        let budget = connection.account.controlBudget
        let hasBudget = isStranger || budget.spend(on: loop)
        if hasBudget, rest == nil {
            noteProgressOfHandshake()
            return
        }
        stream.pause()
        unfinishedWork = rest
        if hasBudget {
            goOn()
        } else {
            // A connection that is closed meanwhile must give up its socket at once.
            budget.resumeLater { [weak self] in self?.goOn() }
        }
    }

    private func goOn() {
        guard let rest = unfinishedWork.take() else {
            noteProgressOfHandshake()
            stream.resume()
            return
        }
        loop.spawn { [self] in
            do {
                if !connection.isClosed { try await rest() }
            } catch {
                connection.refuse(AppKineticsError(wrapping: error))
            }
            goOn()
        }
    }

    private func noteProgressOfHandshake() {
        guard handshakeDeadline != nil, connection.endpoint != nil || greeting.isForAdministration else { return }
        handshakeDeadline.take()?.cancel()
    }

    // MARK: Limits

    private func chargeBuffers() {
        connection.charge(
            Usage(
                outputBytes: stream.queuedBytes, inputBytes: stream.unfinishedBytes + assembler.parts.count,
                inputDescriptors: stream.unfinishedDescriptors, queuedDescriptors: stream.queuedDescriptors,
                unreadDescriptors: connection.usage.unreadDescriptors))
    }

    private var isStrangerOverLimit: Bool {
        connection.identity == nil && !connection.isAdmin
            && (stream.unfinishedBytes > Self.strangerInputLimit || stream.unfinishedDescriptors > 0)
    }
}
