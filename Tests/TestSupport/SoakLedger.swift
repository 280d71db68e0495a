import Glibc
import KineticsSystem

/// What the soak test's processes write down, each in a file of its own. An entry outlives a SIGKILL.
package struct SoakLedger: Sendable {
    package enum Fact: UInt8, Sendable {
        case handled, handledWithFile, corrupted
        case answered, failedUndelivered, failedDelivered, failedInDoubt, hung
    }

    package struct Entry: Sendable {
        package let fact: Fact
        package let consumer: Int
        package let call: Int
    }

    private let file: Descriptor

    package init(in folder: String) throws {
        file = try Files.open("\(folder)/\(randomBytes(8).hex)", O_WRONLY | O_CREAT | O_APPEND)
    }

    package func record(_ fact: Fact, consumer: Int, call: Int) throws {
        try withUnsafeBytes(of: call << 16 | consumer << 8 | Int(fact.rawValue)) { try file.write($0) }
    }

    /// Each process's entries, in its order.
    package static func read(from folder: String) throws -> [[Entry]] {
        try Files.list(folder).map { name in
            try Files.read("\(folder)/\(name)", limit: 1 << 30).withUnsafeBytes { bytes in
                bytes.bindMemory(to: Int.self).map {
                    Entry(fact: Fact(rawValue: UInt8($0 & 255)) ?? .corrupted, consumer: $0 >> 8 & 255, call: $0 >> 16)
                }
            }
        }
    }
}

/// What the soak test tells a consumer to do.
package struct SoakOrder: Codable, Sendable {
    /// A consumer writes a line to `progressPipe` after each so many calls.
    package static let callsPerReport: Int = 50

    package let consumer: Int
    package let providers: [String]
    package let progressPipe: String

    package init(consumer: Int, providers: [String], progressPipe: String) {
        self.consumer = consumer
        self.providers = providers
        self.progressPipe = progressPipe
    }
}

/// What one of the soak test's processes has seen of streams and topics since it started.
package struct SoakTally: Codable, Sendable {
    package var items: Int = 0
    package var brokenStreams: Int = 0
    package var eventsPublished: Int = 0
    package var eventsHeard: Int = 0
    /// Those that were dropped, repeated or out of order.
    package var eventsAmiss: Int = 0

    package init() {}

    package mutating func add(_ other: SoakTally) {
        items += other.items
        brokenStreams += other.brokenStreams
        eventsPublished += other.eventsPublished
        eventsHeard += other.eventsHeard
        eventsAmiss += other.eventsAmiss
    }
}
