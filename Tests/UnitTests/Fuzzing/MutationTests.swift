import Fuzzing
import KineticsSystem
import TestSupport
import XCTest

/// Runs the fuzzer's probes on their seeds, and on a fixed series of changes to them.
final class MutationTests: XCTestCase {
    func testFrames() throws { try exercise(.frames, rounds: 1000) }
    func testCBOR() throws { try exercise(.cbor, rounds: 600) }
    func testHandshake() throws { try exercise(.handshake, rounds: 300) }
    func testContainer() throws { try exercise(.container, rounds: 200) }
    func testWorker() throws { try exercise(.worker, rounds: 2000) }

    private func exercise(_ target: FuzzTarget, rounds: Int) throws {
        // In memory, since the container's code syncs what it writes.
        let scratch = try Files.makeTemporaryFolder(in: "/dev/shm", prefix: "appkinetics-unit-")
        addTeardownBlock { try Files.remove(scratch) }
        for probe in try target.probes(scratch: scratch) {
            for (index, seed) in probe.seeds.enumerated() {
                XCTAssertEqual(run(probe, on: seed), true, "\(probe.name), seed \(index)")
            }
            var generator = SeededGenerator(state: 1)
            let outcomes = (0..<rounds).map { round in
                run(probe, on: mutate(probe.seeds[round % probe.seeds.count], using: &generator))
            }
            XCTAssertTrue(outcomes.contains(false), "\(probe.name) refused nothing")
        }
    }

    private func run(_ probe: Probe, on input: [UInt8]) -> Bool? {
        do {
            return try probe.run(input)
        } catch {
            XCTFail("\(probe.name): \(error) The input was \(Array(input.prefix(1024)).hex).")
            return nil
        }
    }

    private func mutate(_ seed: [UInt8], using generator: inout SeededGenerator) -> [UInt8] {
        var bytes = seed
        for _ in 0...Int.random(in: 0..<3, using: &generator) {
            let index = Int.random(in: 0...bytes.count, using: &generator)
            let byte = generator.next() as UInt8
            switch Int.random(in: 0..<6, using: &generator) {
            case _ where index == bytes.count: bytes += (0..<10).map { _ in generator.next() }
            case 0: bytes.insert(byte, at: index)
            case 1: bytes.remove(at: index)
            case 2: bytes.removeSubrange(index...)
            case 3: bytes[index] = byte
            default: bytes[index] ^= 1 << (byte % 8)
            }
        }
        return bytes
    }
}
