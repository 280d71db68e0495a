import Glibc
import KineticsProtocol
import KineticsSystem

/// How a new broker ends the lanes of the last one, whose sockets it does not have.
///
/// A permit is an empty file beside the app socket. An app takes a frame from a lane only if it has seen that file
/// within `Limits.lanePermit`, and a new broker answers nobody until that long after it has removed the file.
package struct LanePermit {
    private static let prefix: String = "permit-"

    package let id: RandomID
    private let path: String
    private var trustedUntil: Instant = Instant(nanoseconds: 0)

    package init(_ id: RandomID, in home: Home) {
        self.id = id
        path = "\(Path.parent(of: home.appSocket))/\(Self.prefix)\(id.bytes.hex)"
    }

    /// Ask after the frame has been read, so that one which was written under a later broker cannot pass.
    package mutating func stands() -> Bool {
        let now = Instant.now
        if now < trustedUntil { return true }
        guard Files.exists(path) else { return false }
        trustedUntil = now + Limits.lanePermit
        return true
    }

    // MARK: For the broker

    package func issue() throws { _ = try Files.open(path, O_WRONLY | O_CREAT | O_NOFOLLOW) }

    package func revoke() throws { try Files.remove(path) }

    /// Returns whether there was any.
    package static func revokeAll(in home: Home) throws -> Bool {
        let folder = Path.parent(of: home.appSocket)
        let names = try Files.list(folder).filter { $0.hasPrefix(prefix) }
        for name in names { try Files.remove("\(folder)/\(name)") }
        return !names.isEmpty
    }
}
