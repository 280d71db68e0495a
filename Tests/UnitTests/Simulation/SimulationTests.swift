import KineticsSystem
import XCTest

final class SimulationTests: XCTestCase {
    private let seeds: UInt64 = Environment["SIMULATION_SEEDS"].flatMap { UInt64($0) } ?? 200

    func testBrokerDeathsFailNoCall() throws {
        let reached = try simulate([.brokerDies])
        XCTAssertEqual(reached.filter { $0.hasPrefix("failed") }, [])
        XCTAssertTrue(
            reached.isSuperset(of: [
                "a channel was resumed", "a frame was sent again", "a frame was dropped for lack of room",
                "a repeated frame was ignored", "cancelled(no)", "cancelled(yes)", "cancelled(unknown)",
                "timedOut(no)", "timedOut(yes)", "timedOut(unknown)", "a handler was cancelled", "credit was withheld",
                "a send was delivered",
            ]), "\(reached)")
    }

    func testLanesThatComeAndGoFailNoCall() throws {
        let reached = try simulate([.policyChanges, .policyChanges, .brokerDies])
        XCTAssertEqual(reached.filter { $0.hasPrefix("failed") }, [])
        XCTAssertTrue(
            reached.isSuperset(of: [
                "a lane carried a frame", "a lane carried a frame without a broker", "a lane could not be taken",
                "a cut lost frames on a lane",
            ]), "\(reached)")
    }

    func testProvidersThatSayGoodbyeFailNoCall() throws {
        let reached = try simulate([.providerLeaves, .providerLeaves, .brokerDies])
        XCTAssertEqual(reached.filter { $0.hasPrefix("failed") }, [])
        XCTAssertTrue(reached.contains("a provider left"), "\(reached)")
    }

    func testEveryCallEndsOnceAndTrulyWhateverDies() throws {
        let reached = try simulate(Simulation.Mishap.allCases)
        XCTAssertTrue(
            reached.isSuperset(of: [
                "answered", "failed(no)", "failed(yes)", "failed(unknown)", "an old exit came during a new launch",
                "a close overtook frames on a lane",
            ]), "\(reached)")
    }

    func testSeedRepeatsItsRun() throws {
        for seed: UInt64 in 1...10 {
            let runs = try (0..<2).map { _ in try Simulation(seed: seed, mishaps: Simulation.Mishap.allCases) }
            XCTAssertEqual(try runs[0].run(), try runs[1].run())
            XCTAssertEqual(runs[0].tally, runs[1].tally)
        }
    }

    /// Fails on a broken promise. Returns all that happened in any run.
    private func simulate(_ mishaps: [Simulation.Mishap]) throws -> Set<String> {
        var reached: Set<String> = []
        for seed in 1...seeds {
            let simulation = try Simulation(seed: seed, mishaps: mishaps)
            do { _ = try simulation.run() } catch { throw Simulation.Breach("Seed \(seed): \(error)") }
            reached.formUnion(simulation.tally.keys)
        }
        return reached
    }
}
