import Foundation
import KineticsSystem
import XCTest

/// Each verb that changes something leaves the old state or the new, and exits with 0 only for the new.
final class InterruptedVerbTests: VerbTableTestCase {
    func testTableHasEveryVerb() throws {
        let listed = try world.cli("--help").output.matches(of: /\n  ([a-z-]+(?: [a-z-]+)?)\s\s/).map { String($0.1) }
        XCTAssertGreaterThan(listed.count, 40)
        let covered = ChangingVerb.all(for: template).map(\.name) + ChangingVerb.verbsThatChangeNothing
        XCTAssertEqual(listed.filter { verb in !covered.contains { ($0 + " ").hasPrefix(verb + " ") } }, [])
    }

    func testCtrlCOrAKillOfTheCommandOrTheBrokerLeavesTheOldStateOrTheNew() async throws {
        var trials = 0
        for verb in ChangingVerb.all(for: template) {
            let old = try await outcome(of: [], from: verb.start, for: verb)
            let new = try await outcome(of: [verb], from: verb.start, for: verb)
            XCTAssertEqual(new.succeeded, [true], verb.name)
            // A backup of the same home is the same backup.
            if verb.name != ChangingVerb.backup.name { XCTAssertNotEqual(new.state, old.state, verb.name) }
            var strikes: [(victim: Victim, call: Int)] = pick(2, of: new.brokerCalls).map { (.broker, $0) }
            for signal in [SIGINT, SIGKILL] { strikes += pick(2, of: new.commandCalls).map { (.command(signal), $0) } }
            for (victim, call) in strikes {
                let ending = try await run(verb, striking: victim, atCall: call)
                let found = try await finalState(withLock: verb.changesLock)
                try checkShownCode(of: verb, ending)
                trials += 1
                guard found != new.state, found != old.state || ending.code == 0 else { continue }
                XCTFail(
                    "\(verb.name), \(victim) at call \(call): it \(ending.status). \(found.differences(from: new.state)). \(ending.errors)"
                )
            }
        }
        print("Interruptions: \(trials)")
    }

    private enum Victim {
        case command(Int32)
        case broker
    }

    private func run(_ verb: ChangingVerb, striking victim: Victim, atCall call: Int) async throws
        -> RunningProcess.Ending
    {
        let broker = try await begin(from: verb.start, preparing: verb)
        guard case .command(let signal) = victim else {
            try broker.step()
            let process = try world.start(["appkinetics"] + verb.words, input: verb.input)
            try broker.advance(until: process, toCall: call)
            try world.stopBroker(SIGKILL)
            try broker.release()
            try world.startBroker(development: false)
            return try process.finish()
        }
        let (process, stepper) = try world.startStepping(verb.words, input: verb.input)
        if try stepper.advance(until: process, toCall: call) { process.signal(signal) }
        try stepper.release()
        return try process.finish()
    }
}
