import AppKinetics
import KineticsSystem
import TestSupport
import XCTest

/// Eight consumers call four providers in a real home, while first the broker and then also the providers are killed.
/// Each also reads a stream from one of them, and publishes events to all four.
/// Their channels keep earning lanes, and losing them to attachments, kills and changes of policy.
/// `make soak` runs it at full length.
final class SoakTests: ProductTestCase {
    /// What a process holds: descriptors, and bytes of heap in use.
    private typealias Level = (descriptors: Int, memory: Int)

    private static let memorySlack: Int = 1 << 20

    private let calls: Int = Environment["SOAK_CALLS"].flatMap { Int($0) } ?? 20_000
    private let kills: Int = Environment["SOAK_KILLS"].flatMap { Int($0) } ?? 10
    private let consumers: [String] = (0..<8).map { "com.example.consumer\($0)" }
    private let providers: [String] = (0..<4).map { "com.example.provider\($0)" }
    private var progressPipe: String { world.folder + "/progress" }
    private var ledgers: String { world.folder + "/ledgers" }
    private var callsSoFar: [Int] = Array(repeating: 0, count: 8)

    func testNothingIsLostOrRunTwiceAndEverythingIsGivenBack() async throws {
        try world.shell("mkdir ledgers; mkfifo progress")
        try world.startBroker(development: false)
        for app in consumers + providers {
            try world.addApp(app, "--exec", World.program("soak-app"), "--provides", testService)
        }
        try world.addApp(consumer)
        // Without lanes of its own, it does not change the levels that it asks for.
        let driver = try await world.open(consumer, features: [])
        try world.forgetPrompts()
        for app in providers { try await driver.ask("listen", of: app) }
        try await run("Warming up", calls: calls / 20, through: driver)
        let before = try await levels(through: driver)

        let first = try await run("Killing the broker", calls: calls, strikes: kills, through: driver) { _ in
            try world.restartBroker(SIGKILL)
        }
        XCTAssertEqual(Array(first.keys), [.answered])
        try await checkStreamsAndEvents(through: driver)
        try await awaitLevels(before, of: consumers + providers, through: driver)

        let second = try await run("Killing providers too", calls: calls / 4, strikes: kills, through: driver) {
            // An earlier victim may still be on its way back.
            let victims = try await world.pids(of: providers[$0 % providers.count])
            if $0 % 3 == 1 { try world.stopBroker(SIGKILL) }
            for pid in victims { kill(pid, SIGKILL) }
            if $0 % 3 != 0 { try world.restartBroker(SIGKILL) }
        }
        XCTAssertGreaterThan(second[.failedInDoubt] ?? 0, 0)
        try await awaitLevels(before, of: consumers, through: driver)

        // Each broker so far lived too briefly to show a leak.
        try await run("Warming up the last broker", calls: calls / 20, through: driver)
        let broker = try await brokerLevel()
        try await run("Leaving it alive", calls: calls / 4, through: driver)
        try await awaitLevel(broker, of: "the broker", brokerLevel)
        XCTAssertEqual(world.prompts, [])
    }

    /// Has the consumers make at least `calls` calls, and strikes at even intervals while they do.
    @discardableResult
    private func run(
        _ title: String, calls: Int, strikes: Int = 0, through driver: Application,
        strike: (Int) async throws -> Void = { _ in }
    ) async throws -> [SoakLedger.Fact: Int] {
        let progress = LineReader(try Files.open(progressPipe, O_RDWR))
        for (number, consumer) in consumers.enumerated() {
            let order = SoakOrder(consumer: number, providers: providers, progressPipe: progressPipe)
            try await driver.ask("start", Value(encoding: order), of: consumer)
        }
        var lanesCut = 0
        for stretch in 0...strikes {
            let reports = calls / (strikes + 1) / SoakOrder.callsPerReport
            let cut = Int.random(in: 0...reports)
            for report in 0...reports {
                _ = try progress.read(upTo: "\n")
                if report == cut { lanesCut += try await cutLanes() }
            }
            if stretch < strikes { try await strike(stretch) }
        }
        let earlier = callsSoFar
        for (number, consumer) in consumers.enumerated() {
            callsSoFar[number] = try await driver.ask("stop", of: consumer).params.decode()
        }
        let endings = try SoakAudit(SoakLedger.read(from: ledgers), calls: callsSoFar).endings(since: earlier)
        let counts = endings.map { "\($0.value) \($0.key)" }.sorted().joined(separator: ", ")
        print("\(title): \(strikes) kills, \(lanesCut) lanes cut, \(endings.values.reduce(0, +)) calls: \(counts)")
        if strikes > 0 { XCTAssertGreaterThan(lanesCut, 0) }
        // A lane holds descriptors, which the levels must not count.
        try await cutLanes()
        XCTAssertGreaterThanOrEqual(endings.values.reduce(0, +), calls)
        return endings
    }

    /// A consumer that gets an item out of its place fails the run by itself.
    private func checkStreamsAndEvents(through driver: Application) async throws {
        var total = SoakTally()
        defer { print("  \(total)") }
        try await eventually("every event has come or been missed") {
            total = SoakTally()
            for app in consumers + providers { total.add(try await driver.ask("tally", of: app).params.decode()) }
            return total.eventsHeard == total.eventsPublished * providers.count || total.eventsAmiss > 0
        }
        XCTAssertEqual(total.brokenStreams, 0)
        XCTAssertEqual(total.eventsAmiss, 0)
        XCTAssertGreaterThan(total.items, calls / 4)
    }

    /// Changes the policy, and returns how many lanes there were just before.
    @discardableResult
    private func cutLanes() async throws -> Int {
        let apps = try await world.status().apps.filter { providers.contains($0.bundleID) }
        try world.cli("policy", "set", "accessRules", #"[{"service": "*", "methods": ["erase"], "deny": ["*"]}]"#)
        return apps.compactMap(\.lanes).reduce(0, +)
    }

    // MARK: Levels

    private func levels(through driver: Application) async throws -> [String: Level] {
        var levels: [String: Level] = [:]
        for app in consumers + providers { levels[app] = try await level(of: app, through: driver) }
        return levels
    }

    private func level(of app: String, through driver: Application) async throws -> Level {
        let figures: [Int] = try await driver.ask("gauge", of: app).params.decode()
        return (figures[0], figures[1])
    }

    private func brokerLevel() async throws -> Level {
        let status = try await world.status()
        return (status.descriptors, try memory("RssAnon", of: status.pid))
    }

    private func awaitLevels(_ levels: [String: Level], of apps: [String], through driver: Application) async throws {
        for app in apps {
            try await awaitLevel(XCTUnwrap(levels[app]), of: app) { try await level(of: app, through: driver) }
        }
    }

    private func awaitLevel(_ before: Level, of name: String, _ gauge: () async throws -> Level) async throws {
        var now = before
        defer { print("  \(name): \(before) before, \(now) after") }
        try await eventually("\(name) is back at its level") {
            now = try await gauge()
            return now.descriptors <= before.descriptors
                && (isSanitized || now.memory <= before.memory + Self.memorySlack)
        }
    }
}
