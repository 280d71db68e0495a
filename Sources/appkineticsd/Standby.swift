import Glibc
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The time between a failed start and the next attempt. It holds none of the home's locks, so that the home can be
/// mended meanwhile. Use it under the loop's lock.
///
/// It refuses only the clients that were already waiting when the start failed. A later client stays in the socket's
/// backlog and causes another attempt, so the first command after a repair succeeds.
final class Standby {
    /// The least time between attempts, each of which reads the whole registry.
    private static let pause: Duration = .milliseconds(500)

    private let retry: Alarm
    private var watches: [Watch] = []

    init(listeners: [Descriptor], complaint: String, on loop: EventLoop, retry action: (() -> Void)?) throws {
        retry = Alarm(on: loop) { action?() }
        // With this code a running app keeps reconnecting, where any other would end it.
        let refusal = Refused(error: WireError(AppKineticsError(.brokerUnavailable, complaint)))
        let frames = Array(try ControlMessage(refusal).frames().joined())
        let earliest = Instant.now + Self.pause
        for listener in listeners {
            Self.refuseWaitingClients(of: listener, with: frames)
            watches.append(
                try Watch(listener, for: [.readable, .edgeTriggered], on: loop) { [retry] _ in
                    retry.set(noLaterThan: earliest)
                })
        }
    }

    func stop() {
        retry.cancel()
        watches = []
    }

    private static func refuseWaitingClients(of listener: Descriptor, with frames: [UInt8]) {
        for _ in 0..<SOMAXCONN {
            guard let socket = try? UnixSocket.accept(from: listener) else { return }
            if (try? UnixSocket.peerOfSameUser(socket)) != nil { socket.sendBestEffort(frames) }
        }
    }
}
