import FoundationEssentials
import Glibc
import KineticsCrypto
import KineticsProtocol
import KineticsSystem
import KineticsTransport

/// One connection to the broker: its greeting, and its requests and answers.
///
/// The async methods take the loop's lock themselves. Call the others under it.
package final class BrokerLink: FrameStreamDelegate, @unchecked Sendable {
    let stream: FrameStream
    let isAdministrator: Bool
    /// Gets the channel frames and notices, and hears of the end.
    var session: Session?
    /// For a link without a session.
    package var onNotice: ((ControlMessage) -> Void)?
    package var onEnd: ((AppKineticsError) -> Void)?

    /// Set by `administer`.
    package private(set) var welcome: Welcome?

    private let loop: EventLoop
    private var assembler: ControlAssembler = ControlAssembler()
    private var greetingReply: Promise<[UInt8]>?
    private var pending: [Int: Promise<ControlMessage>] = [:]
    private var lastRequest: Int = 0
    private var endReason: AppKineticsError?

    private init(_ socket: Descriptor, isAdministrator: Bool, on loop: EventLoop) {
        (self.isAdministrator, self.loop) = (isAdministrator, loop)
        stream = FrameStream(socket, on: loop)
    }

    package static func connect(to home: Home, asAdministrator: Bool, on loop: EventLoop) async throws -> BrokerLink {
        let path = asAdministrator ? home.adminSocket : home.appSocket
        let deadline = Instant.now + Limits.handshake
        while true {
            do {
                let socket = try UnixSocket.connect(to: path)
                _ = try UnixSocket.peerOfSameUser(socket)
                let link = BrokerLink(socket, isAdministrator: asAdministrator, on: loop)
                try loop.withLock { try link.stream.start(delegate: link) }
                return link
            } catch let error as AppKineticsError where error.systemCode == EAGAIN && Instant.now < deadline {
                try await loop.sleep(for: .milliseconds(5))
            } catch let error as AppKineticsError
                where [ENOENT, ECONNREFUSED, ENOTDIR, EAGAIN].contains(error.systemCode)
            {
                let fix =
                    home.root == nil ? "systemctl --user start appkinetics.socket, or: appkineticsd" : "appkineticsd"
                throw AppKineticsError(
                    .brokerUnavailable, "No broker answers at \(path.quoted).\nStart one with: \(fix)")
            }
        }
    }

    /// A link that may administer, and does nothing else.
    package static func administer(_ home: Home, on loop: EventLoop) async throws -> BrokerLink {
        let link = try await connect(to: home, asAdministrator: true, on: loop)
        do {
            link.welcome = try await link.greet(Hello(role: .anonymous)).welcome
            return link
        } catch {
            link.close()
            throw error
        }
    }

    package func close() {
        loop.withLock { end(AppKineticsError(.cancelled, "The connection to the broker was closed.")) }
    }

    // MARK: Greeting

    func greet(_ hello: Hello) async throws -> (welcome: Welcome, prologue: [UInt8]) {
        let payload = try [UInt8](cbor: hello)
        let welcome: Welcome = try await exchange(.hello, payload).decodeCBOR()
        guard welcome.version == Product.protocolVersion else {
            throw Hello.versionMismatch(client: Product.protocolVersion, broker: welcome.version)
        }
        return (welcome, Hello.prologue(for: payload))
    }

    func prove(_ key: KeyPair, to brokerKey: Data, prologue: [UInt8]) async throws {
        var handshake = try Handshake(initiating: true, prologue: prologue, local: key, remote: Array(brokerKey))
        try handshake.read(await exchange(.handshake, handshake.write()))
        let confirmation = try handshake.split().sending.seal([], nonce: Cipher.Nonce(counter: 0), bound: [])
        loop.withLock { stream.send(Frame.make(.handshake, payload: confirmation)) }
    }

    private func exchange(_ kind: Frame.Kind, _ payload: [UInt8]) async throws -> [UInt8] {
        let reply = Promise<[UInt8]>()
        try loop.withLock {
            if let endReason { throw endReason }
            greetingReply = reply
            stream.send(Frame.make(kind, payload: payload))
        }
        return try await patiently(reply)
    }

    // MARK: Requests

    @discardableResult
    package func request<Request: ControlRequest>(_ request: Request) async throws -> Request.Answer {
        let answer = try loop.withLock { try begin(request) }
        if Request.mayTakeLong { return try await answer.value.content() }
        return try await patiently(answer).content()
    }

    func begin(_ request: some ControlRequest) throws -> Promise<ControlMessage> {
        if let endReason { throw endReason }
        lastRequest += 1
        for frame in try ControlMessage(request, id: lastRequest).frames() { stream.send(frame) }
        let answer = Promise<ControlMessage>()
        pending[lastRequest] = answer
        return answer
    }

    func notify(_ notice: some Notice) {
        // Notices hold only IDs and short texts, which always encode.
        for frame in (try? ControlMessage(notice).frames()) ?? [] { stream.send(frame) }
    }

    /// The broker answers everything at once, so silence means that it is stuck.
    func patiently<Answer>(_ answer: Promise<Answer>) async throws -> Answer {
        let alarm = Alarm(on: loop) {
            self.end(
                AppKineticsError(
                    .brokerUnavailable, "The broker did not answer within \(Limits.handshake.inSeconds). Restart it."))
        }
        loop.withLock { alarm.set(after: Limits.handshake) }
        defer { loop.withLock { alarm.cancel() } }
        return try await answer.value
    }

    // MARK: FrameStreamDelegate

    package func received(_ frame: Frame) throws {
        switch frame.kind {
        case .channel: try session?.received(frame)
        case .hello, .handshake: greetingReply.take()?.succeed(Array(frame.payload))
        case .control, .controlPart:
            guard let message = try assembler.add(frame, limit: Limits.parameterBytes) else { return }
            if message.op == Refused.name { throw try message.content(Refused.self).error.asOurs }
            if let id = message.id { return pending.removeValue(forKey: id)?.succeed(message) ?? () }
            onNotice?(message)
            try session?.received(message)
        // A later broker may send more kinds.
        case nil: break
        }
    }

    package func streamEnded(error: AppKineticsError?) {
        end(
            error
                ?? AppKineticsError(
                    .brokerUnavailable, "The broker closed the connection. See whether it runs with: appkinetics status"
                ))
    }

    private func end(_ reason: AppKineticsError) {
        guard endReason == nil else { return }
        endReason = reason
        stream.close()
        greetingReply.take()?.fail(reason)
        for answer in pending.values { answer.fail(reason) }
        pending = [:]
        session.take()?.lost(self, because: reason)
        onEnd.take()?(reason)
        onNotice = nil
    }
}
