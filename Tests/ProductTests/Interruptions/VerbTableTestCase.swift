import Foundation
import KineticsContainer
import KineticsCrypto
import KineticsSystem
import TestSupport
import XCTest

/// Runs the verbs of `ChangingVerb` in fresh copies of one home, and compares what they leave.
class VerbTableTestCase: ProductTestCase {
    /// What commands left when they ran one after the other, undisturbed.
    struct Outcome {
        let state: HomeState
        let succeeded: [Bool]
        /// How many calls the last command made, and the broker meanwhile.
        let commandCalls: Int
        let brokerCalls: Int
    }

    /// `make interruptions` sets it, to try every system call where CI picks a few.
    private let triesEveryCall: Bool = Environment["INTERRUPT_EVERY_CALL"] != nil
    private var made: HomeTemplate?
    private var outcomes: [String: Outcome] = [:]
    private var random: SeededGenerator = SeededGenerator(state: 1)

    var template: HomeTemplate {
        guard let made else { preconditionFailure("setUp makes the template.") }
        return made
    }

    override var place: String { World.inMemory }

    override func setUp() async throws {
        try await super.setUp()
        let folder = try Files.makeTemporaryFolder(in: place, prefix: "ak-test-")
        addTeardownBlock { try Files.remove(folder) }
        made = try HomeTemplate(in: folder, using: world)
    }

    /// Starts a new world, and returns the stepper of its broker.
    @discardableResult
    func begin(from start: HomeTemplate.Start, preparing verb: ChangingVerb?) async throws -> Stepper {
        try await replaceWorld(with: World(in: place))
        try template.install(start, in: world)
        let stepper = try Stepper(in: world)
        try world.startBroker(development: false, wrapper: stepper.wrapper)
        if let words = verb?.preparation { _ = try World.succeeded(world.attempt(words), words) }
        return stepper
    }

    /// The state that a trial has left.
    func finalState(withLock: Bool) async throws -> HomeState {
        // The agent and the broker may still be at what a killed command asked for. This waits its turn behind that.
        if !withLock { _ = try world.attempt(["recover"], input: "no code") }
        return try await stopAndReadState(withLock: withLock)
    }

    private func stopAndReadState(withLock: Bool) async throws -> HomeState {
        var isLocked: Bool?
        try await eventually("the broker answers") {
            isLocked = try? await world.status().locked
            return isLocked != nil
        }
        try world.stopBroker()
        var state = try HomeState(of: world.home, from: template)
        try state.addOutput(of: world, from: template)
        if withLock { state.note("locked", "\(isLocked == true)") }
        return state
    }

    /// `subject` says how the home is prepared and looked at.
    func outcome(of verbs: [ChangingVerb], from start: HomeTemplate.Start, for subject: ChangingVerb? = nil)
        async throws
        -> Outcome
    {
        let special = subject?.changesLock == true ? subject : nil
        let key = "\(start) \(special?.name ?? "") \(verbs.map(\.name))"
        if let known = outcomes[key] { return known }
        let broker = try await begin(from: start, preparing: special)
        var succeeded: [Bool] = []
        var commandCalls = 0
        var brokerCalls = 0
        try broker.step()
        for verb in verbs {
            // The old code works until a new one has been shown, so `recover` can succeed in the middle of making one.
            // That leaves the same as making it afterwards, for which a person types the password that they have just set.
            if verbs.map(\.name) == ["recover", "recovery-code create"], succeeded == [true] {
                try world.script("askpass", "echo \(HomeTemplate.newPassword.shellWord)")
            }
            let (process, command) = try world.startStepping(verb.words, input: verb.input)
            commandCalls = 0
            while let stepper = try Stepper.nextCall(of: [command, broker], until: process)?.stepper {
                if stepper === command { commandCalls += 1 } else { brokerCalls += 1 }
                try stepper.step()
            }
            succeeded.append(try process.finish().code == 0)
        }
        try broker.release()
        let outcome = Outcome(
            state: try await stopAndReadState(withLock: special != nil), succeeded: succeeded,
            commandCalls: commandCalls, brokerCalls: brokerCalls)
        outcomes[key] = outcome
        return outcome
    }

    /// Some of a program's calls, by number. The first third only connects, so they are picked from the rest.
    func pick(_ count: Int, of calls: Int) -> [Int] {
        triesEveryCall ? Array(0..<calls) : Array((calls / 3..<calls).shuffled(using: &random).prefix(count))
    }

    /// A recovery code that has been shown works, however the command ended.
    func checkShownCode(of verb: ChangingVerb, _ ending: RunningProcess.Ending) throws {
        guard verb.words[0] == "recovery-code", let code = TypedCode(ending.output.trimmed, groups: 5) else { return }
        XCTAssertNotNil(
            try Keyring.read(from: world.home.keyrings[0])?.underQuickScrypt.open(with: code), "The shown code is void."
        )
    }
}
