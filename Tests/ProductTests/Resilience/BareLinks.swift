import KineticsCrypto
import KineticsProtocol
import KineticsSystem
import KineticsTransport
import XCTest

@testable import AppKinetics

extension World {
    /// A link with no session behind it, so that the test decides what is sent and read. It acts for the built-in agent,
    /// which has the limits of any app and needs no container.
    func attachAsAgent() async throws -> BrokerLink {
        let link = try await BrokerLink.connect(to: home, asAdministrator: true, on: EventLoop.shared())
        try await Credential(role: .agent, key: KeyPair()).prove(as: Introduction(naming: Product.agentID), on: link)
        try await link.request(Attach(instance: RandomID(), presence: Presence()))
        return link
    }

    func attachAsAgent(times count: Int) async throws -> [BrokerLink] {
        var links: [BrokerLink] = []
        for _ in 0..<count { links.append(try await attachAsAgent()) }
        return links
    }

    /// The broker finds all that `body` has sent waiting at the same moment.
    func whileBrokerIsFrozen<Result>(_ body: () throws -> Result) rethrows -> Result {
        broker?.freeze()
        defer { broker?.signal(SIGCONT) }
        return try body()
    }
}

extension BrokerLink {
    /// Frames for a channel that does not exist, which the broker drops. Together they fit a socket's buffer.
    static let padding: [[UInt8]] = Array(
        repeating: ChannelHeader(channel: ChannelID(), kind: .cancel, isFromProvider: false).frame(
            carrying: [UInt8](repeating: 0, count: 65_000)), count: 2)

    /// Whether the broker has taken all that was sent, or has hung up.
    var hasBeenRead: Bool {
        state.withLock { !$0.stream.isOpen || $0.stream.queuedBytes + $0.stream.unreadBytes == 0 }
    }

    /// Returns once the bytes are in the socket.
    func sendNow(_ request: some ControlRequest, followedBy frames: [[UInt8]] = []) throws -> Promise<ControlMessage> {
        try state.withLock { state in
            let answer = try state.begin(request)
            for frame in frames { state.stream.send(frame) }
            state.stream.flush()
            return answer
        }
    }
}

/// Waits for every request. One that gets no answer must have been refused for what its app has buffered.
func countRefusedAsOverLimit(_ answers: [Promise<ControlMessage>]) async -> Int {
    var refused = 0
    for answer in answers {
        do {
            _ = try await answer.value
        } catch {
            assertContains("\(error)", "has more buffered in the broker than it may")
            refused += 1
        }
    }
    return refused
}
