import AppKinetics
import Foundation
import KineticsProtocol
import KineticsSystem
import XCTest

extension World {
    func lanes(of bundleID: String) async throws -> Int {
        try await status().apps.first { $0.bundleID == bundleID }?.lanes ?? 0
    }

    /// Calls until the channel is on a new lane, and returns a copy of the consumer's end of it.
    @discardableResult
    func earnLane(for app: Application, to callee: String = provider) async throws -> Descriptor {
        let before = try Self.socketPairEnds()
        try await eventually("\(app.bundleID) has a lane") {
            for _ in 0..<Limits.requestsBeforeLane { try await app.ask("echo", of: callee) }
            return try await lanes(of: app.bundleID) > 0
        }
        // Whatever the broker relays now comes after its offer, so this answer shows that both ends have the lane.
        try await app.ask("echo", of: callee)
        let number = try XCTUnwrap(Self.socketPairEnds().first { before[$0.key] == nil }?.value)
        return Descriptor(try systemCall("copy a lane") { fcntl(number, F_DUPFD_CLOEXEC, 0) }, name: "a lane")
    }

    /// This process's sockets whose peer has no address, by inode.
    private static func socketPairEnds() throws -> [ino_t: Int32] {
        var ends: [ino_t: Int32] = [:]
        for number in try Files.list("/proc/self/fd").compactMap({ Int32($0) }) {
            var address = sockaddr()
            var size = socklen_t(MemoryLayout<sockaddr>.size)
            var status = stat()
            guard getpeername(number, &address, &size) == 0, size == MemoryLayout<sa_family_t>.size,
                fstat(number, &status) == 0
            else { continue }
            ends[status.st_ino] = number
        }
        return ends
    }
}

extension Descriptor {
    /// Whether a socket has been shut down, so that nothing more can be written to it.
    var isShutDown: Bool { send(number, nil, 0, Int32(MSG_NOSIGNAL)) < 0 && errno == EPIPE }
}
