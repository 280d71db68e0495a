import KineticsContainer
import KineticsCrypto
import KineticsProtocol
import KineticsSystem
import XCTest

@testable import AppKinetics

final class EasyActivationTests: PasswordTestCase {
    private let newcomer: String = "com.example.newcomer"

    override func setUp() async throws {
        try await super.setUp()
        try world.cli("app", "register", "--bundle-id", newcomer, "--exec", World.program("test-app"))
    }

    private func expectEasyRefused(
        _ helper: String, variables: [String: String?] = [:], is name: String, saying cause: String, line: UInt = #line
    ) throws {
        try expectRefusal(
            "activate", "--as", newcomer, "--easy", "--helper", helper, variables: variables, is: name, saying: cause,
            line: line)
        XCTAssertEqual(try Files.list(world.home.containers).contains(newcomer), false, line: line)
    }

    func testNewAppIsOfferedItAndThePromptNamesItEvenWhileUnlocked() throws {
        try world.start(["test-app"]).awaitLine("event authorized")
        XCTAssertEqual(world.prompts.count, 1)
        for named in [newcomer, World.program("test-app"), World.user] { assertContains(world.prompts[0], named) }
        try world.cli("lock")
        try world.cli("files", "--as", newcomer, "ls")
    }

    func testAnotherHelperApprovesAndForwardsWithOnePrompt() throws {
        try world.cli("lock")
        try world.cli("activate", "--as", newcomer, "--easy", "--helper", consumer)
        XCTAssertEqual(world.prompts.map { $0.contains("with the help of \(consumer)") }, [true])
    }

    func testEachWayOfFailingHasItsOwnError() async throws {
        try expectEasyRefused(
            consumer, variables: ["APPKINETICS_ASKPASS": "false"], is: "activationRefused", saying: "refused")
        try expectEasyRefused(consumer, variables: answering("not it"), is: "wrongPassword", saying: "wrong")
        try expectEasyRefused("com.example.absent", is: "helperUnavailable", saying: "not registered")
        try world.addApp(provider)
        var options = AuthorizationOptions()
        options.approveActivation = { _, _ in false }
        _ = try await world.open(provider, options: options)
        try expectEasyRefused(provider, is: "activationRefused", saying: "\(provider) refused")
        try world.cli("app", "block", consumer)
        try expectEasyRefused(consumer, is: "blocked", saying: consumer)
        try world.cli("app", "lock", consumer)
        try expectEasyRefused(consumer, is: "lockedOut", saying: consumer)
        try world.cli("policy", "set", "easyActivation", "false")
        try expectEasyRefused(provider, is: "notAllowed", saying: "Policy")
    }

    func testUnlockAnswersForANewAppThatCannotAsk() throws {
        let waiting = try startUnattended("activate", "--as", newcomer, "--easy")
        try world.cli("unlock")
        XCTAssertEqual(try waiting.finish().code, 0)
        XCTAssertEqual(world.prompts.map { $0.contains("Activate \(newcomer)") }, [true])
    }

    func testProgrammaticActivationReportsItsProgress() async throws {
        let states = Guarded<[ActivationState]>([])
        var options = AuthorizationOptions()
        options.onActivationProgress = { state in states.withLock { $0.append(state) } }
        var authorizer = Authorizer(bundleID: newcomer, home: world.home, options: options)
        authorizer.viaAdminSocket = true
        authorizer.activation = .with(ActivationProof(user: World.user, accessKey: "AAAAA-AAAAA-AAAAA"))
        await expectError(.invalidAccessKey) { [authorizer] in try await authorizer.run() }
        authorizer.activation = .with(ActivationProof(user: World.user, accessKey: try world.accessKey(for: newcomer)))
        await (try await authorizer.run()).close()
        XCTAssertEqual(states.value, [.inProgress, .notActivated, .inProgress, .activated])
    }

    func testAppOnTheAppSocketCannotApproveItselfWhereThereIsNoPassword() throws {
        try world.cli("policy", "set", "requirePassword", "false")
        let asking = try world.start(["test-app"], variables: ["TEST_APP_ACTIVATES_EASILY": "1"]).awaitLine(
            "log Waiting for the password. In a terminal, run: appkinetics unlock")
        XCTAssertEqual(world.prompts, [])
        try world.cli("unlock")
        try asking.awaitLine("event authorized")
    }

    func testGrantServesOneKeyOnce() async throws {
        func candidate(with key: KeyPair) async throws -> Session {
            var options = AuthorizationOptions()
            options.prompter = { _ in World.password }
            var authorizer = Authorizer(bundleID: newcomer, home: world.home, options: options)
            authorizer.viaAdminSocket = true
            let session = try await authorizer.begin().0
            addTeardownBlock { await session.close(gracePeriod: .zero) }
            try await session.broker.prove(
                Credential(role: .activation, key: key, proof: ActivationProof(isEasy: true)))
            return session
        }
        let key = try KeyPair()
        let otherKey = try KeyPair()
        func activation(of pair: KeyPair) -> Activate {
            Activate(identityKey: Data(pair.publicKey), channelKey: Data(pair.publicKey))
        }
        let granted = try await candidate(with: key)
        let stranger = try await candidate(with: otherKey)
        // The home is unlocked, and still a candidate gets nothing without the password.
        await expectError(.notAllowed) { try await granted.delegateClient.unlockSecret(by: .secret) }
        await expectError(.invalidAccessKey) { try await granted.broker.request(activation(of: key)) }

        _ = try await granted.delegateClient.unlockSecret(by: .easyActivation)
        for pair in [key, otherKey] {
            await expectError(.invalidAccessKey) { try await stranger.broker.request(activation(of: pair)) }
        }
        await expectError(.invalidAccessKey) { try await granted.broker.request(activation(of: otherKey)) }
        try await granted.broker.request(activation(of: key))
        let again = try await candidate(with: key)
        await expectError(.invalidAccessKey, saying: "already been used") {
            try await again.broker.request(activation(of: key))
        }
    }
}
