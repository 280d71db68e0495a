import TestSupport

/// Holds what the consumers say of their calls against what the providers say that they ran.
struct SoakAudit {
    /// By consumer, and then by call.
    private var endings: [[SoakLedger.Fact?]]
    private var wasHandled: [[Bool]]

    /// `calls` is how many each consumer has made. A throw is a broken promise.
    init(_ ledgers: [[SoakLedger.Entry]], calls: [Int]) throws {
        endings = calls.map { Array(repeating: nil, count: $0) }
        wasHandled = calls.map { Array(repeating: false, count: $0) }
        for ledger in ledgers {
            var lastHandled = calls.map { _ in -1 }
            for entry in ledger { try add(entry, lastHandled: &lastHandled[entry.consumer]) }
        }
        for (consumer, count) in calls.enumerated() {
            for call in 0..<count {
                switch (endings[consumer][call], wasHandled[consumer][call]) {
                case (.answered, true), (.failedDelivered, true), (.failedUndelivered, false), (.failedInDoubt, _):
                    break
                case (let ending, let ran):
                    let end = ending.map { "ended as \($0)" } ?? "never ended"
                    throw TestFailure(
                        "Call \(call) of consumer \(consumer) \(end), and \(ran ? "ran" : "did not run").")
                }
            }
        }
    }

    /// How the calls after each consumer's first so many ended.
    func endings(since earlier: [Int]) -> [SoakLedger.Fact: Int] {
        zip(endings, earlier).flatMap { $0.dropFirst($1) }.reduce(into: [:]) { counts, ending in
            if let ending { counts[ending, default: 0] += 1 }
        }
    }

    private mutating func add(_ entry: SoakLedger.Entry, lastHandled: inout Int) throws {
        func breach(_ what: String) -> TestFailure {
            TestFailure("Call \(entry.call) of consumer \(entry.consumer) \(what).")
        }
        switch entry.fact {
        case .corrupted: throw breach("was corrupted")
        case .handled, .handledWithFile:
            guard !wasHandled[entry.consumer][entry.call] else { throw breach("ran twice") }
            guard entry.call > lastHandled || entry.fact == .handledWithFile else { throw breach("ran out of order") }
            wasHandled[entry.consumer][entry.call] = true
            // A call with a file is made only once the file is sealed, so later numbers get ahead of it.
            lastHandled = max(lastHandled, entry.call)
        default:
            guard endings[entry.consumer][entry.call] == nil else { throw breach("ended twice") }
            endings[entry.consumer][entry.call] = entry.fact
        }
    }
}
