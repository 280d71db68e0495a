import Glibc
import KineticsProtocol
import KineticsSystem

/// How a new broker ends the lanes of the last one, whose sockets it does not have.
///
/// A permit is an empty file beside each socket for apps. An app takes a frame from a lane only if it has seen that file
/// within `Limits.lanePermit`, and a new broker answers nobody until that long after it has removed the file.
package struct LanePermit {
    private static let prefix: String = "permit-"

    package let id: RandomID
    private let home: Home
    private let path: String
    private var trustedUntil: Instant = Instant(nanoseconds: 0)

    package init(_ id: RandomID, in home: Home) {
        self.id = id
        self.home = home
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

    package func issue() throws {
        for copy in copies { _ = try Files.open(copy, O_WRONLY | O_CREAT | O_NOFOLLOW) }
    }

    package func revoke() throws {
        for copy in copies { try Files.remove(copy) }
    }

    /// Returns whether there was any.
    package static func revokeAll(in home: Home) throws -> Bool {
        let permits = try folders(of: home).flatMap { folder in
            try Files.list(folder).filter { $0.hasPrefix(prefix) }.map { "\(folder)/\($0)" }
        }
        for permit in permits { try Files.remove(permit) }
        return !permits.isEmpty
    }

    private var copies: [String] { Self.folders(of: home).map { "\($0)/\(Path.name(of: path))" } }

    private static func folders(of home: Home) -> [String] {
        let sandboxes = ((try? Files.list(home.sandboxSockets)) ?? []).map { "\(home.sandboxSockets)/\($0)" }
        return [Path.parent(of: home.appSocket)] + sandboxes.filter { (try? Files.status($0))?.isFolder == true }
    }
}
