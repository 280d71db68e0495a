import FoundationEssentials
import Glibc
import KineticsCrypto
import KineticsProtocol
import KineticsSystem
import KineticsTransport

/// One connection to the broker: its greeting, and its requests and answers.
package final class BrokerLink: Sendable {
    let isAdministrator: Bool
    let state: LoopBound<LinkState>

    private init(_ socket: Descriptor, isAdministrator: Bool, on loop: EventLoop) throws {
        self.isAdministrator = isAdministrator
        state = LoopBound(LinkState(FrameStream(socket, taking: .filesAndLanes, on: loop), on: loop), on: loop)
        try state.withLock { try $0.stream.start(delegate: $0) }
    }

    /// The broker's answer to the hello of `administer`.
    package var welcome: Welcome? { state.withLock { $0.welcome } }

    /// Set it under the loop's lock, where it is also called.
    package var onNotice: ((ControlMessage) -> Void)? {
        get { state.value.onNotice }
        set { state.value.onNotice = newValue }
    }

    /// Set it under the loop's lock, where it is also called.
    package var onEnd: ((AppKineticsError) -> Void)? {
        get { state.value.onEnd }
        set { state.value.onEnd = newValue }
    }

    package static func connect(to home: Home, asAdministrator: Bool, on loop: EventLoop) async throws -> BrokerLink {
        let path = asAdministrator ? home.adminSocket : home.appSocket
        let deadline = Instant.now + Limits.handshake
        while true {
            do {
                let socket = try UnixSocket.connect(to: path)
                _ = try UnixSocket.peerOfSameUser(socket)
                return try BrokerLink(socket, isAdministrator: asAdministrator, on: loop)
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
            let welcome = try await link.greet(Hello(role: .anonymous)).welcome
            link.state.withLock { $0.welcome = welcome }
            return link
        } catch {
            link.close()
            throw error
        }
    }

    package func close() {
        state.withLock { $0.end(because: AppKineticsError(.cancelled, "The connection to the broker was closed.")) }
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
        state.withLock { $0.stream.send(Frame.make(.handshake, payload: confirmation)) }
    }

    private func exchange(_ kind: Frame.Kind, _ payload: [UInt8]) async throws -> [UInt8] {
        try await waitWithDeadline(for: state.withLock { try $0.beginGreeting(kind, payload) })
    }

    // MARK: Requests

    @discardableResult
    package func request<Request: ControlRequest>(_ request: Request) async throws -> Request.Answer {
        let answer = try state.withLock { try $0.begin(request) }
        if Request.mayTakeLong { return try await answer.value.content() }
        return try await waitWithDeadline(for: answer).content()
    }

    /// Silence means that the broker is stuck, and the link is then ended.
    func waitWithDeadline<Content>(for answer: Promise<Content>) async throws -> Content {
        state.withLock { $0.beginTimedWait() }
        defer { state.withLock { $0.endTimedWait() } }
        return try await answer.value
    }
}
