import Glibc
import KineticsSystem

/// A descriptor that is not a regular file is never passed on. An empty file with no permissions travels in its place,
/// so that the receiver can tell it from one that was lost for want of room. No sealed file is empty, so a receiver
/// that does not know the stand-in fails the message too.
extension Descriptor {
    static func standIn() throws -> Descriptor {
        let file = try Descriptor.inMemory()
        try systemCall("protect \(file.name)") { fchmod(file.number, 0) }
        return file
    }

    package var isStandIn: Bool {
        guard let status = try? status() else { return false }
        return status.size == 0 && status.raw.st_mode & 0o777 == 0
    }
}
