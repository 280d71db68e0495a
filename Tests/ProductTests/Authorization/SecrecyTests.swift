import AppKinetics
import KineticsContainer
import KineticsProtocol
import KineticsSystem
import XCTest

final class SecrecyTests: ProductTestCase {
    func testNothingConfidentialCrossesTheBrokerOrRestsOnDisk() throws {
        try world.startBroker(development: false)
        let tap = try Tap(world: world)
        defer { tap.close() }
        world.environment["APPKINETICS_HOME"] = tap.home.root
        // Started by hand, so that its traffic passes the tap too.
        _ = try world.start(["appkinetics", "agent"])
        try world.shell("until appkinetics status | grep -q \(Product.agentID); do :; done")

        let parameter = "PARAMETER-4f1c9a"
        let content = "CONTENT-77b2e0"
        let name = "NAME-c03d51"
        let handler =
            "cd $APPKINETICS_INBOX; appkinetics files --as \(provider) put \(name); cp * $APPKINETICS_OUTBOX; cat"
        try world.addApp(provider, "--provides", testService)
        try world.cli("app", "register", "--bundle-id", consumer)
        try world.cli("activate", "--as", consumer, "--easy")
        let recoveryCode = try world.cli("recovery-code", "create").output.trimmed
        try world.cli("recover", input: recoveryCode)
        try world.cli("passwd")
        try world.start(["appkinetics", "serve", "--as", provider, "--", "sh", "-c", handler]).awaitLine("ready")
        try world.write(name, content.utf8)
        let reply = try world.cli(
            "call", "--as", consumer, testService, "visibleMethod", "\"\(parameter)\"", "--attach", name, "--save",
            "out")
        XCTAssertEqual(try reply.json, .string(parameter))
        XCTAssertEqual(try world.read("out/" + name), Array(content.utf8))
        XCTAssertEqual(try world.cli("files", "--as", provider, "get", name).output, content)

        let groupKey = try XCTUnwrap(
            Keyring.read(from: world.home.data + "/keyring")?.password?.open(with: World.password))
        let secrets =
            try [World.password, recoveryCode, recoveryCode.replacing("-", with: ""), parameter, content, name].map {
                Array($0.utf8)
            }
            + [provider, consumer].map { try groupKey.unlockSecret(for: $0).bytes }
        let log = Array(try XCTUnwrap(world.stopBroker()).errors.utf8)
        let stored = try world.files(under: world.home.data).flatMap { try Array($0.utf8) + world.read($0) }
        // The tap did see the traffic: method names are in the clear, for policy.
        for visible in ["visibleMethod", "answer"] {
            XCTAssertNotNil(Data(tap.recording.value).range(of: Data(visible.utf8)))
        }
        for haystack in [tap.recording.value, stored, log].map({ Data($0) }) {
            for secret in secrets {
                XCTAssertNil(haystack.range(of: Data(secret)), String(decoding: secret, as: UTF8.self))
            }
        }
    }

    private func withTappedProvider(_ body: (Application, Tap) async throws -> Void) async throws {
        try world.startBroker()
        let tap = try Tap(world: world)
        defer { tap.close() }
        try world.addApp(provider)
        let served = try await world.open(provider, home: tap.home)
        let runs = Guarded<Int64>(0)
        try await served.provide(testService) { _ in
            runs.withLock { $0 += 1 }
            return Reply(params: .integer(runs.value))
        }
        try await body(world.addConsumer(), tap)
    }

    func testFlippedBitIsRefusedWhereverItIs() async throws {
        try await withTappedProvider { app, tap in
            // In the deadline, the request's number, the method's name, the body and the tag.
            for offset in [31, 63, -22, -17, -1] {
                tap.tamper.withLock {
                    $0 = { frame, header in
                        var frame = frame
                        if header.kind == .call { frame[offset < 0 ? frame.count + offset : offset] ^= 1 }
                        return [frame]
                    }
                }
                await expectError(.damaged) { try await app.ask("transfer") }
            }
            tap.tamper.withLock { $0 = nil }
            expect(try await app.ask("transfer").params, 1)
        }
    }

    func testReplayedFrameRunsNothing() async throws {
        try await withTappedProvider { app, tap in
            let history = Guarded<[[UInt8]]>([])
            tap.tamper.withLock {
                $0 = { frame, header in
                    guard header.kind == .call else { return [frame] }
                    history.withLock { $0.append(frame) }
                    return [frame] + history.value
                }
            }
            for count in Int64(1)...3 { expect(try await app.ask("transfer").params, .integer(count)) }
        }
    }
}
