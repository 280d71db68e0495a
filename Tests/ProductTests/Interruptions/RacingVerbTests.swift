import Foundation
import KineticsSystem
import XCTest

/// Each verb that changes something, beside each operation on the whole home. Together they leave what they would have
/// left one after the other, and one that exits with 0 has had its effect.
class RacingVerbTestCase: VerbTableTestCase {
    func raceEveryVerb(beside operations: [ChangingVerb]) async throws {
        var races = 0
        for operation in operations {
            for verb in ChangingVerb.all(for: template) {
                races += try await race(holding: verb, beside: operation, from: operation.start)
                // The other operations happen in the broker, in one turn of its loop.
                if ["backup", "restore"].contains(operation.words[0]) {
                    races += try await race(holding: operation, beside: verb, from: operation.start)
                }
            }
        }
        print("Races: \(races)")
    }

    private func race(holding held: ChangingVerb, beside other: ChangingVerb, from start: HomeTemplate.Start)
        async throws
        -> Int
    {
        let calls = try await pick(1, of: outcome(of: [held], from: start).commandCalls)
        for call in calls {
            try await begin(from: start, preparing: nil)
            let (first, stepper) = try world.startStepping(held.words, input: held.input)
            try stepper.advance(until: first, toCall: call)
            let second = try world.start(["appkinetics"] + other.words, input: other.input)
            letRun(second)
            try stepper.release()
            let endings = [try first.finish(), try second.finish()]
            let found = try await finalState(withLock: false)
            guard try await !isSerial(found, [held, other], succeeded: endings.map { $0.code == 0 }, from: start) else {
                continue
            }
            let both = try await outcome(of: [held, other], from: start).state
            XCTFail(
                "\(held.name), held at call \(call), beside \(other.name): \(found.differences(from: both)). \(endings.map { "\($0.status): \($0.errors)" })"
            )
        }
        return calls.count
    }

    /// Returns when the command has ended, or seems to be waiting for the held one. Any moment gives a valid race, so
    /// the time only decides which is tried.
    private func letRun(_ process: RunningProcess) {
        var exit = pollfd(fd: process.child.handle.number, events: Int16(POLLIN), revents: 0)
        for _ in 0..<100 {
            if poll(&exit, 1, 10) != 0 || process.errorsSoFar.contains("Waiting") { return }
        }
    }

    private func isSerial(
        _ state: HomeState, _ verbs: [ChangingVerb], succeeded: [Bool], from start: HomeTemplate.Start
    )
        async throws -> Bool
    {
        for order in [[], [0], [1], [1, 0], [0, 1]] where [0, 1].allSatisfy({ !succeeded[$0] || order.contains($0) }) {
            let serial = try await outcome(of: order.map { verbs[$0] }, from: start)
            if serial.state == state, zip(order, serial.succeeded).allSatisfy({ !succeeded[$0] || $1 }) { return true }
        }
        return false
    }
}

final class VerbsBesideCopiesTests: RacingVerbTestCase {
    func testEveryVerbBesideBackupAndRestore() async throws {
        try await raceEveryVerb(beside: Array(ChangingVerb.onWholeHome.prefix(2)))
    }
}

final class VerbsBesideChangesTests: RacingVerbTestCase {
    func testEveryVerbBesideResetWipeAndKeyringChanges() async throws {
        try await raceEveryVerb(beside: Array(ChangingVerb.onWholeHome.dropFirst(2)))
    }
}
