import AppKinetics
import KineticsContainer
import KineticsCrypto
import KineticsProtocol
import KineticsSystem
import XCTest

/// Runs a command again and again, failing the first system call of one party, then the second, and so on until it
/// makes no more. One broker and one agent must live through it all.
class FailingCallTestCase: ProductTestCase {
    enum Party: String, CaseIterable { case command, broker, agent }

    struct Trial {
        let words: [String]
        var input: String = ""
        var variables: [String: String?] = [:]
        /// Throws unless the old state or the new holds, whole, and tells whether it is the new.
        let hasHappened: (RunningProcess.Ending) async throws -> Bool
        /// Does the same through the library, which is quicker than a command, and checks the new state.
        let repetition: () async throws -> Void
    }

    let groupKey: Secret = .random()
    private var failers: [Party: CallFailer] = [:]
    private var agent: Int32 = 0
    private var administration: BrokerLink?

    override func setUp() async throws {
        try await super.setUp()
        // Reading the machine's configuration would add calls that are only libcrypto's.
        world.environment["OPENSSL_CONF"] = ""
        for party in Party.allCases { failers[party] = try CallFailer(named: party.rawValue, in: world) }
        try storeCheapKeyring()
        world.brokerVariables = try world.buildQuickScrypt(in: world.folder)
        try world.startBroker(development: false, wrapper: failer(of: .broker).wrapper)
        agent = try world.start(
            failer(of: .agent).wrapper + [World.program("appkinetics"), "agent"], variables: world.brokerVariables
        ).pid
        try await awaitAgent()
        try world.addApp(consumer)
    }

    override func tearDown() async throws {
        administration?.close()
        try await super.tearDown()
    }

    /// `minimums` has the parties to fail, each with how many failures show that its calls were really reached.
    func failEveryCall(of minimums: KeyValuePairs<Party, Int>, in prepare: (Party) async throws -> Trial) async throws {
        for (party, minimum) in minimums {
            var number = 1
            while try await run(prepare(party), failingCall: number, of: party) { number += 1 }
            XCTAssertGreaterThan(number, minimum, "Too few calls of the \(party) were failed.")
        }
    }

    /// False where the party made fewer calls than that.
    private func run(_ trial: Trial, failingCall number: Int, of party: Party) async throws -> Bool {
        try await awaitAgent()
        // This waits for the audit log's writer, so that the calls counted are the trial's own.
        try await ask(FetchLog(events: [], limit: 1))
        let failer = try failer(of: party)
        try failer.arm(at: number)
        let words = (party == .command ? failer.wrapper : []) + [World.program("appkinetics")] + trial.words
        let outcome = Result { try world.start(words, input: trial.input, variables: trial.variables).finish() }
        let call = try failer.disarm()
        do {
            let ending = try outcome.get()
            try require(ending.code == 0 || (ending.code == 1 && call != nil), "the command \(ending.status)")
            try require(ending.code == 0 || ending.errors.hasPrefix("appkinetics: "), "no error was shown")
            try require(!ending.errors.contains("backup"), "a passing failure was taken for damage")
            try await awaitAgent()
            try await check(trial, after: ending)
        } catch {
            let errors = (try? outcome.get().errors) ?? ""
            throw TestFailure("With call \(number) (\(call ?? "none")) of the \(party) failed: \(error) \(errors)")
        }
        return call != nil
    }

    private func check(_ trial: Trial, after ending: RunningProcess.Ending) async throws {
        if try await !trial.hasHappened(ending) {
            try require(ending.code != 0, "success was reported for what did not happen")
            try await trial.repetition()
        }
        let leftovers = try world.files(under: world.home.data).filter { $0.contains("/.partial-") }
        try require(leftovers.isEmpty, "\(leftovers) stayed")
    }

    private func awaitAgent() async throws {
        try await eventually("the agent is the only one") {
            try require(ProcessID(pid: agent)?.isRunning == true, "the agent has ended")
            let pids = try await ask(FetchStatus()).apps.first { $0.bundleID == Product.agentID }?.pids ?? []
            // While it was reconnecting, the broker may have launched another.
            for pid in pids where pid != agent { kill(pid, SIGKILL) }
            return pids == [agent]
        }
    }

    func failer(of party: Party) throws -> CallFailer { try XCTUnwrap(failers[party]) }

    // MARK: For trials

    func require(_ holds: Bool, _ otherwise: @autoclosure () -> String) throws {
        if !holds { throw TestFailure(otherwise() + ".") }
    }

    /// All requests share one connection, which is idle during a trial and must outlive its failures.
    @discardableResult
    func ask<Request: ControlRequest>(_ request: Request) async throws -> Request.Answer {
        if administration == nil {
            administration = try await BrokerLink.administer(world.home, on: EventLoop.shared())
        }
        return try await XCTUnwrap(administration).request(request)
    }

    func isActivated(_ bundleID: String) async throws -> Bool {
        try await ask(ListApps(bundleID: bundleID)).first?.user != nil
    }

    func proof(for bundleID: String) async throws -> ActivationProof {
        ActivationProof(
            user: World.user, accessKey: try await ask(IssueAccessKey(bundleID: bundleID, user: World.user)).key)
    }

    /// Opens an app in this process, and with a proof activates it first.
    func withFiles(
        of bundleID: String, activatingWith proof: ActivationProof? = nil, _ body: (SecureFiles) async throws -> Void
    ) async throws {
        var authorizer = Authorizer(bundleID: bundleID, home: world.home)
        authorizer.viaAdminSocket = true
        authorizer.isResident = false
        authorizer.prompter = WaitingPrompter { _ in World.password }
        authorizer.activation = proof.map { .with($0) } ?? .never
        let app = try await authorizer.run()
        try await body(app.files)
        await app.close(gracePeriod: .zero)
    }

    @discardableResult
    func storeCheapKeyring() throws -> Keyring {
        let keyring = try Keyring.cheap(groupKey, password: World.password)
        try world.store(keyring)
        return keyring
    }

    var keyringPaths: [String] { ["keyring", "keyring.copy"].map { "\(world.home.data)/\($0)" } }
}
