import Foundation
import KineticsSystem
import TestSupport
import XCTest

/// `make power-cuts` raises their number. A higher first one repeats a failure sooner.
var powerCutSeeds: Range<UInt64> {
    let first = Environment["POWER_CUT_FIRST_SEED"].flatMap { UInt64($0) } ?? 0
    let end = Environment["POWER_CUT_SEEDS"].flatMap { UInt64($0) } ?? 1
    return first..<end
}

/// Cuts the power at every sync of a process that changes a secure store.
final class StorePowerCutTests: ProductTestCase {
    private var cuts: Int = 0

    override var place: String { World.inMemory }

    func testWholeFilesAndFoldersAreOldOrNew() throws { try check(.files, steps: 25) }
    func testFileHandleKeepsWhatWasSynced() throws { try check(.handle, steps: 60) }
    func testRollbackJournalKeepsEveryCommit() throws { try check(.deleteJournal, steps: 12) }
    func testTruncatedJournalKeepsEveryCommit() throws { try check(.truncateJournal, steps: 8) }
    func testPersistentJournalKeepsEveryCommit() throws { try check(.persistJournal, steps: 8) }
    func testJournalThatStaysOpenKeepsEveryCommit() throws { try check(.exclusiveJournal, steps: 10) }
    func testWALKeepsEveryCommit() throws { try check(.wal, steps: 25) }
    func testWALWithoutSyncsAtCommitsStaysSound() throws { try check(.lazyWAL, steps: 25) }

    private func check(_ kind: DiskWorkload.Kind, steps: Int) throws {
        for seed in powerCutSeeds {
            let folder = "\(world.folder)/\(seed)"
            try Files.makeFolder(folder + "/first")
            // The second run starts on what a cut of the first has left, so its recovery is cut too.
            try run(kind, steps: steps, seed: 2 * seed, in: folder + "/first", keepingACutAs: folder + "/second")
            try run(kind, steps: steps, seed: 2 * seed + 1, in: folder + "/second", keepingACutAs: folder + "/third")
            try Files.remove(folder)
        }
        XCTAssertGreaterThan(cuts, 20)
        print("Power cuts of \(kind): \(cuts)")
    }

    private func run(_ kind: DiskWorkload.Kind, steps: Int, seed: UInt64, in folder: String, keepingACutAs kept: String)
        throws
    {
        let expected = try Expectation(kind, steps: steps, seed: seed, startingFrom: folder, in: world)
        let disk = try SimulatedDisk(folder)
        let progress = try world.write("progress", [])
        let stepper = try Stepper(in: world)
        try stepper.step()
        let writer = try world.start(
            stepper.wrapper + [World.program("disk-writer"), kind.rawValue, folder, "\(seed)", "\(steps)", progress])
        var random = SeededGenerator(state: seed)
        var syncs = 0
        func cutPower() throws {
            let done = try Files.status(progress)?.size ?? 0
            let damage: SimulatedDisk.Damage = kind == .handle ? .wholeSectors : .anyBytes
            syncs += 1
            if Int.random(in: 0..<syncs, using: &random) == 0 {
                try Files.remove(kept)
                try disk.cutPower(into: kept, damage: damage, using: &random)
            }
            for _ in 0..<2 {
                let image = world.folder + "/image"
                try disk.cutPower(into: image, damage: damage, using: &random)
                cuts += 1
                do {
                    try expected.check(DiskWorkload(kind, in: image, seed: 0).state(), after: done)
                } catch {
                    throw TestFailure("\(kind), seed \(seed), sync \(syncs), after \(done) steps: \(error)")
                }
                try Files.remove(image)
            }
        }
        while let call = try Stepper.nextCall(of: [stepper], until: writer)?.call {
            try disk.observe()
            if call.isSync {
                try cutPower()
                try disk.sync(call.file)
            }
            try stepper.step()
        }
        _ = try World.succeeded(writer.finish(), ["disk-writer"])
        try disk.observe()
        try cutPower()
    }
}

/// What a store may hold after a power cut, learnt from a run that is not cut.
private struct Expectation {
    private let kind: DiskWorkload.Kind
    /// Before the first step, and after each.
    private var states: [DiskWorkload.State] = []
    /// The indices of the states that were promised to be on the disk.
    private var saved: [Int] = [0]

    init(_ kind: DiskWorkload.Kind, steps: Int, seed: UInt64, startingFrom folder: String, in world: World) throws {
        self.kind = kind
        let copy = world.folder + "/undisturbed"
        try Files.remove(copy)
        try world.shell("cp -a \(folder.shellWord) \(copy.shellWord)")
        let workload = try DiskWorkload(kind, in: copy, seed: seed)
        states.append(try workload.state())
        for step in 1...steps {
            if try workload.step() { saved.append(step) }
            states.append(try workload.state())
        }
    }

    func check(_ found: DiskWorkload.State, after done: Int) throws {
        let possible = states[(saved.last { $0 <= done } ?? 0)...min(done + 1, states.count - 1)]
        guard !possible.contains(found) else { return }
        let versions = possible.map { $0["log"] ?? Data() }
        guard kind == .handle, let bytes = found["log"],
            versions.contains(where: { $0.count <= bytes.count }), Self.isMixture(bytes, of: versions)
        else {
            let known = states.firstIndex(of: found).map { "the state after step \($0)" } ?? "no state that it ever had"
            throw TestFailure(
                "It has \(known): \(found.mapValues(\.count)) instead of \(possible.map { $0.mapValues(\.count) })")
        }
    }

    /// Writes through a handle may reach the disk in part, but each byte is one that was written to its place.
    private static func isMixture(_ bytes: Data, of versions: [Data]) -> Bool {
        let arrays = versions.map(Array.init)
        return bytes.enumerated().allSatisfy { index, byte in arrays.contains { index < $0.count && $0[index] == byte }
        }
    }
}
