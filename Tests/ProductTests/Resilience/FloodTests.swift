import Foundation
import KineticsProtocol
import KineticsSystem
import XCTest

/// Clients that keep the broker busy with greetings and look-ups cost other apps nothing but a little time.
final class FloodTests: CallingTestCase {
    func testStrangerThatGreetsAndLeavesWithoutEndShutsNoAppOut() async throws {
        let before = try await world.status().descriptors
        // It names no app, so the broker has to look at every app's program.
        let hello = Frame.make(.hello, payload: try [UInt8](cbor: Hello(role: .anonymous)))
        let path = world.home.appSocket
        let greetings = Guarded(0)
        let flood = Task {
            try await Workers.run { checkCancellation in
                while true {
                    try checkCancellation()
                    guard let socket = try? UnixSocket.connect(to: path) else { continue }
                    try? socket.write(hello)
                    greetings.withLock { $0 += 1 }
                }
            }
        }
        defer { flood.cancel() }
        try await eventually("more strangers have come than may stay") {
            greetings.value > 3 * Limits.anonymousConnections
        }
        try world.startTestApp(provider).finish(after: SIGKILL)
        try await app.echoFileAndBulk()

        flood.cancel()
        _ = await flood.result
        try await eventually("their sockets are closed") { try await world.status().descriptors <= before + 4 }
    }
}
