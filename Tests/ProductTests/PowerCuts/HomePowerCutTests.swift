import Foundation
import KineticsSystem
import TestSupport
import XCTest

/// Cuts the power at every sync of the broker and the command, through changes to the keyring and the registry.
final class HomePowerCutTests: VerbTableTestCase {
    private let subjects: [String] = [
        "passwd", "recovery-code", "reset", "restore", "app wipe", "app register", "app remove", "activate",
        "policy set",
        "entitlement withdraw",
    ]

    func testKeyringRegistryAndContainersAreOldOrNewAndNewOnceReported() async throws {
        var cuts = 0
        for verb in ChangingVerb.all(for: template) where subjects.contains(where: verb.name.hasPrefix) {
            let old = try await outcome(of: [], from: verb.start).state.withoutOutput
            let new = try await outcome(of: [verb], from: verb.start).state.withoutOutput
            for seed in powerCutSeeds {
                let images = try await cutPower(during: verb, seed: seed)
                for (index, image) in images.enumerated() {
                    let found = try state(afterStartingOn: image)
                    let isReported = index == images.count - 1
                    guard found != new, found != old || isReported else { continue }
                    XCTFail(
                        "\(verb.name), seed \(seed), cut \(index) of \(images.count): \(found.differences(from: new))")
                }
                cuts += images.count
            }
        }
        XCTAssertGreaterThan(cuts, 60)
        print("Power cuts of the home: \(cuts)")
    }

    /// The last is from just after the command has reported success.
    private func cutPower(during verb: ChangingVerb, seed: UInt64) async throws -> [Home] {
        let broker = try await begin(from: verb.start, preparing: verb)
        let disk = try SimulatedDisk(world.home.data)
        var random = SeededGenerator(state: seed)
        var images: [Home] = []
        func cutPower() throws {
            let image = try Home(root: "\(world.folder)/image-\(images.count)")
            try Files.makeFolder(Path.parent(of: image.data))
            try disk.cutPower(into: image.data, damage: .anyBytes, using: &random)
            images.append(image)
        }
        try broker.step()
        let (process, command) = try world.startStepping(verb.words, input: verb.input)
        while let (stepper, call) = try Stepper.nextCall(of: [command, broker], until: process) {
            try disk.observe()
            // What is synced in the volatile folder is on no disk.
            if call.isSync, !Files.isMemoryBacked(call.file) || Files.isMemoryBacked(world.home.data) {
                try cutPower()
                try disk.sync(call.file)
            }
            try stepper.step()
        }
        _ = try World.succeeded(process.finish(), verb.words)
        try disk.observe()
        try cutPower()
        try broker.release()
        return images
    }

    private func state(afterStartingOn home: Home) throws -> HomeState {
        let broker = try world.start(["appkineticsd"], variables: ["APPKINETICS_HOME": home.root]).awaitLine("ready")
        try broker.finish(after: SIGTERM)
        try home.removeVolatileFiles()
        return try HomeState(of: home, from: template)
    }
}
