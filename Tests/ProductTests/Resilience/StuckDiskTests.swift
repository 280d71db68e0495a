import Foundation
import KineticsProtocol
import KineticsSQLite
import KineticsSystem
import TestSupport
import XCTest

@testable import AppKinetics

/// The broker's loop never waits for a disk. Here the disk does not answer until the test lets it, so whatever ends
/// meanwhile has not waited.
final class StuckDiskTests: ProductTestCase {
    private let slow: String = "com.example.slow"
    private let other: String = "com.example.other"

    override func setUp() async throws {
        try await super.setUp()
        try world.shell("cc -shared -fPIC -o stuck.so \(Checkout.root)/Tests/Programs/Preloads/stuck-disk.c")
        try world.startBroker(wrapper: ["env", "LD_PRELOAD=\(world.folder)/stuck.so", "STUCK_DISK=\(world.folder)"])
        try world.addProvider()
    }

    func testWipeThatTakesLongHoldsUpOnlyItsOwnApp() async throws {
        let app = try await world.addConsumer()
        try world.addApp(slow)
        try world.cli("files", "--as", slow, "put", "-", "old", input: "old")
        try Files.replace(world.home.container(of: slow) + "/files/stuck", with: [])
        let obstacle = try Obstacle("touch", in: world)
        let wipe = try world.start(["appkinetics", "app", "wipe", slow, "--yes"])
        try await obstacle.awaitCall()

        try await app.echoFileAndBulk()
        try await app.block(id: "a", message: "Stored meanwhile.")
        try world.addApp(other)
        XCTAssertEqual(try world.cli("call", "--as", other, testService, "echo", "7").output, "7\n")
        XCTAssertEqual(try world.cli("app", "show", slow, "--json").json["activated"], false)
        // The rest of the wipe would lift a lock, and destroy a new container.
        let lock = try world.start(["appkinetics", "app", "lock", slow])
        try expectRefusal(
            "files", "--as", slow, "put", "-", "early", input: "early", is: "notAllowed",
            saying: "The wipe of \(slow) is running")
        assertContains(try lock.finish().errors, "The wipe of \(slow) is running")

        try obstacle.remove()
        XCTAssertEqual(try wipe.finish().status, .exited(0))
        XCTAssertFalse(Files.exists(world.home.container(of: slow)))
        XCTAssertEqual(try world.cli("files", "--as", slow, "ls").output, "")
    }

    func testPipelinedBlocksHoldUpOnlyTheirOwnApp() async throws {
        let app = try await world.addConsumer()
        let flooder = try await world.addConsumer(slow)
        try world.addApp(other, "--exec", World.program("test-app"), "--provides", "com.example.other")
        let obstacle = try Obstacle("sync", in: world)
        let count = 300
        let answered = Guarded(0)
        let flood = (0..<count).map { number in
            Task {
                try await flooder.block(id: "\(number % 8)", message: "Block \(number).")
                answered.withLock { $0 += 1 }
            }
        }
        try await obstacle.awaitCall()

        try await app.echoFileAndBulk()
        XCTAssertEqual(
            try world.cli("call", "--as", consumer, "--to", provider, testService, "echo", "7").output, "7\n")
        try world.cli("status")
        XCTAssertEqual(answered.value, 0, "Nothing is answered before it is durable.")

        try obstacle.remove()
        for block in flood { try await block.value }
        try world.restartBroker()
        XCTAssertEqual(try world.cli("app", "show", slow, "--json").json["blocked"], true)
    }

    func testCallAndRegistrationLookAtNoOtherOfAThousandApps() async throws {
        let link = try await BrokerLink.administer(world.home, on: EventLoop.shared())
        defer { link.close() }
        let program = Program.executable(path: try world.script("stuck", "exit 1"))
        for number in 0..<1000 {
            let service = try ServiceKey(id: "com.example.service\(number)", version: .initial)
            try await link.request(
                RegisterApp(bundleID: "com.example.app\(number)", services: [service], program: program))
        }
        for number in 0..<3 { try world.activate("com.example.app\(number)") }
        let obstacle = try Obstacle("touch", in: world)

        try world.addApp(consumer)
        XCTAssertEqual(try world.cli("call", "--as", consumer, testService, "echo", "7").output, "7\n")
        XCTAssertFalse(obstacle.holdsACall())

        // A listing does look at them all. It gives up on the disk, and holds up nobody else.
        XCTAssertEqual(try world.cli("app", "list", "--json").json.array?.count, 1002)
        XCTAssertTrue(obstacle.holdsACall())
        XCTAssertEqual(try world.cli("call", "--as", consumer, testService, "echo", "8").output, "8\n")
        try obstacle.remove()
        try world.restartBroker()
        XCTAssertEqual(try world.cli("entitlement", "list", "--json").json.array?.count, 1002)
    }

    func testProgramOnADiskThatHangsHoldsUpOnlyItsOwnCallers() async throws {
        let app = try await world.addConsumer()
        try world.addApp(slow, "--exec", world.script("stuck", "exit 3"), "--provides", testService)
        let obstacle = try Obstacle("touch", in: world)
        let call = Task { [slow] in try await app.ask("echo", of: slow) }
        try await obstacle.awaitCall()
        try await app.echoFileAndBulk()
        try obstacle.remove()
        await expectError(.launchFailed, saying: "status 3") { try await call.value }
    }

    func testInputThatIsHeldBehindARequestCountsAgainstItsApp() async throws {
        let padding = BrokerLink.padding
        let fitting = 2 * Limits.bufferedBytesPerApp / padding.joined().count
        let links = try await world.attachAsAgent(times: fitting + 3)
        defer { for link in links { link.close() } }
        let obstacle = try await holdTheTurn()
        let answers = try world.whileBrokerIsFrozen {
            try links.map { try $0.sendNow(FetchKeyring(), followedBy: padding) }
        }
        try await eventually("the broker has read it all") { links.allSatisfy(\.hasBeenRead) }

        try obstacle.remove()
        expect(await countRefusedAsOverLimit(answers), 3)
    }

    func testUnlockThatWaitsForTheDiskDoesNotUndoALaterLock() async throws {
        try world.cli("policy", "set", "requirePassword", "true")
        let delegate = try await world.attachAsAgent()
        defer { delegate.close() }
        let obstacle = try await holdTheTurn()
        let unlocked = try delegate.sendNow(ReportUnlock(requester: provider))
        try await eventually("the broker has read the unlock") { delegate.hasBeenRead }
        try world.cli("lock")

        try obstacle.remove()
        let epoch: Int = try await unlocked.value.content()
        await expectError(.locked, saying: "locked since") { try await delegate.request(ApproveRelease(epoch: epoch)) }
    }

    func testNextBrokerWithdrawsAnEntitlementEvenIfItCannotWipeYet() async throws {
        try world.addApp(slow)
        // The first thing that a withdrawal syncs is the record of its job.
        let obstacle = try Obstacle("sync", in: world)
        let withdrawal = try world.start(["appkinetics", "entitlement", "withdraw", slow, "--yes"])
        try await obstacle.awaitCall()
        try world.stopBroker(SIGKILL)
        try withdrawal.finish()
        // The container now lies on a disk that is not mounted.
        let container = world.home.container(of: slow)
        try world.shell("mv \(container) unmounted; ln -s \(world.folder)/mounted \(container)")

        try world.startBroker()
        try await eventually("the broker has tried") { try await world.status().unfinishedWork != nil }
        XCTAssertFalse(try world.cli("entitlement", "list").output.contains(slow))
        XCTAssertEqual(try world.cli("app", "show", slow, "--json").json["activated"], true, "Its key is still there.")

        try world.shell("mv unmounted mounted")
        try world.restartBroker()
        try await awaitWipe(of: slow)
        XCTAssertFalse(Files.exists(world.folder + "/mounted/key"))
    }

    func testBrokerStopsDuringAWipeAndTheNextFinishesIt() async throws {
        try world.addApp(slow)
        try Files.replace(world.home.container(of: slow) + "/stuck", with: [])
        let obstacle = try Obstacle("touch", in: world)
        let wipe = try world.start(["appkinetics", "app", "wipe", slow, "--yes"])
        try await obstacle.awaitCall()

        XCTAssertEqual(try world.stopBroker()?.status, .exited(0))
        assertContains(try wipe.finish().errors, "the next broker finishes it")
        XCTAssertTrue(Files.exists(world.home.container(of: slow)))

        try world.startBroker()
        try await awaitWipe(of: slow)
        XCTAssertFalse(Files.exists(world.home.container(of: slow)))
    }

    /// Starts a change that keeps the turn to change the home until the obstacle is removed.
    private func holdTheTurn() async throws -> Obstacle {
        let obstacle = try Obstacle("sync", in: world)
        _ = try world.start(["appkinetics", "entitlement", "grant", other])
        try await obstacle.awaitCall()
        return obstacle
    }

    /// A broker that is slow to finish what the last one left starts to serve meanwhile.
    private func awaitWipe(of bundleID: String) async throws {
        try await eventually("\(bundleID) has been wiped") {
            try world.cli("log", "--json", "--event", "wiped", "--app", bundleID).json != []
        }
        XCTAssertEqual(try world.cli("app", "show", bundleID, "--json").json["activated"], false)
    }
}

/// One of the named pipes of stuck-disk.c.
private final class Obstacle {
    private let path: String
    private var writer: Descriptor?

    init(_ name: String, in world: World) throws {
        path = "\(world.folder)/\(name)"
        try systemCall("make a pipe") { mkfifo(path, 0o600) }
    }

    /// Until a pipe has a reader, it cannot be opened in this way.
    func holdsACall() -> Bool {
        if writer == nil { writer = try? Files.open(path, O_WRONLY | O_NONBLOCK) }
        return writer != nil
    }

    func awaitCall() async throws { try await eventually("the broker has come to \(path)", holdsACall) }

    func remove() throws {
        try Files.remove(path)
        writer = nil
    }
}
