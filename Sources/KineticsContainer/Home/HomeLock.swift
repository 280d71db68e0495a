import Glibc
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The right to work on a home as a whole. One operation has it at a time, whichever process runs that.
///
/// It is a read lock on one byte of the data folder itself, and the byte's number says who has it. So it needs no
/// space, works on a read-only disk, can be looked at without being taken, and ends with its process.
package final class HomeLock: Sendable {
    package enum Operation: Int, Sendable {
        case backup = 1
        case restore, reset, wipe, keyringChange, relocation

        fileprivate var subject: String {
            switch self {
            case .backup: "A backup"
            case .restore: "A restore"
            case .reset: "A reset"
            case .wipe: "A wipe"
            case .keyringChange: "A change of the password or recovery code"
            case .relocation: "A move of containers"
            }
        }
    }

    package struct Holder: Sendable, CustomStringConvertible {
        package let operation: Operation?
        package let pid: Int32

        package var description: String { "\(operation?.subject ?? "An operation") is running, in process \(pid)." }
    }

    private static let allBytes: Range<Int> = 0..<1 << 48

    private let folder: Descriptor

    /// Takes the lock or throws `notAllowed`, and clears what an interrupted backup or restore has left.
    package init(_ home: Home, for operation: Operation) throws {
        folder = try Files.openFolder(home.data)
        let byte = operation.rawValue << 32 | Int(getpid())
        _ = try folder.setLock(F_RDLCK, on: byte..<(byte + 1))
        // Of two that come at once, each sees the other, so they cannot both go on.
        if let other = try Self.holder(seenFrom: folder) { throw Self.refusal(other.description) }
        do {
            try Restoration(home: home).discardWorkspace()
        } catch let error as AppKineticsError where error.systemCode != 0 {
            // Only a wipe depends on it: a killed backup of release 0.1.0 left links to the keys there.
            guard operation == .wipe else { return }
            throw AppKineticsError(errno: error.systemCode, "clear the scratch space in \(home.data.quoted)")
        }
    }

    deinit { release() }

    /// Ends the lock now, whoever still refers to it.
    package func release() {
        // A child that is between fork and exec shares the descriptor, so closing it would not be enough.
        _ = try? folder.setLock(F_UNLCK, on: Self.allBytes)
    }

    package static func holder(of home: Home) throws -> Holder? {
        try ignoring(ENOENT) { try Files.openFolder(home.data) }.flatMap(holder(seenFrom:))
    }

    /// Takes the lock, waiting a while for another operation to end. `onWait` hears once what that is.
    package static func take(_ home: Home, for operation: Operation, on loop: EventLoop, onWait: (String) -> Void)
        async throws -> HomeLock
    {
        try await whenFree(home, on: loop, onWait: onWait) { try HomeLock(home, for: operation) }
    }

    /// Runs `body`, which takes the lock or has the broker take it, once no other operation is running or it has been
    /// waited for long enough.
    package static func whenFree<Result>(
        _ home: Home, on loop: EventLoop, onWait: (String) -> Void, _ body: () async throws -> Result
    ) async throws -> Result {
        let deadline = Instant.now + Limits.homeLock
        var hasSaid = false
        while true {
            // An app that cannot see the data folder leaves it to the broker to refuse.
            if let other = try? holder(of: home), Instant.now < deadline {
                if !hasSaid { onWait("\(other) Waiting for it to end.") }
                hasSaid = true
            } else {
                do {
                    return try await body()
                } catch let error as AppKineticsError where error.message.hasSuffix(advice) && Instant.now < deadline {
                    // Another has come in between.
                }
            }
            try await loop.sleep(for: .milliseconds(Int.random(in: 10...30)))
        }
    }

    private static let advice: String = " Nothing was done. Try again when it has ended."

    package static func refusal(_ cause: String) -> AppKineticsError { AppKineticsError(.notAllowed, cause + advice) }

    private static func holder(seenFrom folder: Descriptor) throws -> Holder? {
        try folder.startOfOtherLock(on: allBytes).map {
            Holder(operation: Operation(rawValue: $0 >> 32), pid: Int32(truncatingIfNeeded: $0))
        }
    }
}
