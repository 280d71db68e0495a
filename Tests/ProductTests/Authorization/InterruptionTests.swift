import KineticsProtocol
import KineticsSystem
import XCTest

/// Each party is killed as each step's message passes the tap. What is left must be the old state or the new.
final class InterruptionTests: PasswordTestCase {
    override var hasFullCostKeyring: Bool { true }

    private enum Party: CaseIterable { case requester, delegate, broker }

    /// Runs `words` with `victim` killed at the first message named `step`, and then restores the victim.
    private func interrupt(
        _ words: [String], input: String = "", variables: [String: String?] = [:], killing victim: Party,
        at step: String, tap: Tap
    ) async throws {
        let tapped: [String: String?] = ["APPKINETICS_HOME": tap.home.root]
        try await world.killProcesses(of: Product.agentID)
        let agent = try world.start(["appkinetics", "agent"], variables: tapped)
        try await eventually("the agent is there") { try await !world.pids(of: Product.agentID).isEmpty }
        let target = Guarded<Int32?>(nil)
        let struck = Promise<Void>()
        tap.onMessage.withLock {
            $0 = { name in
                guard name == step, let pid = target.withLock({ $0.take() }) else { return }
                kill(pid, SIGKILL)
                struck.succeed(())
            }
        }
        // Holding the target's lock keeps the tap from passing the step before the target is known.
        let requester = try target.withLock { target in
            let requester = try world.start(
                ["appkinetics"] + words, input: input, variables: variables.merging(tapped) { $1 })
            target = [.requester: requester.pid, .delegate: agent.pid, .broker: world.broker?.pid][victim] ?? nil
            return requester
        }
        try await EventLoop.shared().withTimeout(patience) { try await struck.value }
        if victim == .broker { try world.restartBroker() }
        let ending = try requester.finish()
        if victim == .broker { XCTAssertEqual(ending.code, 0, "\(step): \(ending.errors)") }
        try agent.finish(after: SIGKILL)
        // The broker may have launched another in its place.
        try await world.killProcesses(of: Product.agentID)
        try await eventually("the agent is gone") { try await world.status().locked }
    }

    func testActivationLeavesAnAppThatWorksOrCanBeActivatedAgain() async throws {
        let tap = try Tap(world: world)
        defer { tap.close() }
        for step in ["opened", "beginAttempt", "finishAttempt", "grantActivation", "approveRelease", "activate"] {
            for victim in Party.allCases {
                let app = "com.example.\(step)-\(victim)"
                try world.cli("app", "register", "--bundle-id", app)
                try await interrupt(["activate", "--as", app, "--easy"], killing: victim, at: step, tap: tap)
                if try world.cli("app", "show", app, "--json").json["activated"] == false { try world.activate(app) }
                try world.cli("files", "--as", app, "put", "-", "proof")
            }
        }
        try assertNoteOpens()
    }

    func testFirstActivationLeavesNoKeyringOrOneThatOpens() async throws {
        let tap = try Tap(world: world)
        defer { tap.close() }
        for step in ["storeKeyring", "activate"] {
            for victim in Party.allCases {
                try world.cli("reset", "--yes")
                try await interrupt(
                    ["activate", "--as", consumer, "--user", World.user], input: world.accessKey(for: consumer),
                    killing: victim, at: step, tap: tap)
                if try world.cli("app", "show", consumer, "--json").json["activated"] == false {
                    try world.activate(consumer)
                }
                try world.cli("files", "--as", consumer, "put", "-", "proof")
            }
        }
    }

    func testPasswordChangeLeavesTheOldPasswordOrTheNew() async throws {
        let tap = try Tap(world: world)
        defer { tap.close() }
        var present = World.password
        for step in ["beginAttempt", "unlocked", "storeKeyring"] {
            for victim in Party.allCases {
                let next = "password \(step) \(victim)"
                try await interrupt(
                    ["passwd"], variables: answering(present, next), killing: victim, at: step, tap: tap)
                if try world.attempt(["unlock"], variables: answering(present)).code != 0 { present = next }
                try assertNoteOpens(variables: answering(present))
            }
        }
        XCTAssertNotEqual(present, World.password)
    }
}
