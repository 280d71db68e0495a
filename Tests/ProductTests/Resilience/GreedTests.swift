import Foundation
import KineticsProtocol
import KineticsSystem
import KineticsTransport
import XCTest

@testable import AppKinetics

/// An app that takes more than its share harms only itself.
final class GreedTests: CallingTestCase {
    private let deaf: String = "com.example.deaf"
    private let greedy: String = "com.example.greedy"

    func testFloodAtAnAppThatDoesNotReadLeavesOthersTheirFilesAndTheBrokerItsMemory() async throws {
        let (forger, reader) = try await forgerWithFrozenPeer()
        let files = try (0..<Limits.descriptorsPerFrame).map { _ in try Descriptor.inMemory([1]) }
        let flooded = Guarded(0)
        // The broker cannot tell these from real signals, which need no credit.
        let flood = Task {
            while true {
                let hasFiles = forger.framesSent.isMultiple(of: 30) && forger.framesSent > 0
                try await forger.send(.cancel, size: 60_000, descriptors: hasFiles ? files : [])
                flooded.withLock { $0 += 60_000 }
            }
        }
        defer { flood.cancel() }
        try await eventually("the queue is full") {
            try await world.status().apps.contains { $0.queuedBytes >= Limits.bufferedBytesPerApp }
        }
        let goal = flooded.value + (256 << 20)
        var exchanges = 0
        try await eventually("the flood and the exchanges have both gone on") {
            try await app.echoFileAndBulk()
            exchanges += 1
            return exchanges >= 50 && flooded.value >= goal
        }
        let status = try await world.status()
        XCTAssertEqual(status.apps.filter(\.queueFull).map(\.bundleID), [deaf])
        XCTAssertEqual(status.apps.first { $0.bundleID == deaf }?.queuedDescriptors, Limits.bufferedDescriptorsPerApp)
        let peak = try memory("VmHWM", of: status.pid)
        print("Under \(flooded.value.byteSize) of flood: \(exchanges) exchanges, a broker of \(peak.byteSize) at most")
        assertPeak(peak, isUnder: 64 << 20)
        await expectError(.limitExceeded, saying: "\(deaf) is not reading") { try await app.ask("echo", of: deaf) }

        flood.cancel()
        try reader.finish(after: SIGKILL)
        try await eventually("all is given back") {
            try await world.status().apps.allSatisfy { $0.queuedBytes == 0 && $0.queuedDescriptors == 0 }
        }
    }

    func testClientThatIgnoresItsCreditIsDisconnectedAndNamed() async throws {
        let (forger, _) = try await forgerWithFrozenPeer()
        // Far more than a window and what the kernel holds, and less than an app's queue.
        for _ in 0..<100 { try await forger.send(.continuation, size: 60_000) }
        try await eventually("the broker has hung up") { !forger.isConnected }
        assertContains(try world.cli("log").output, "\(greedy) sent more on a channel than its credit allows")
        try await app.echoFileAndBulk()
    }

    func testTwoThousandConnectionsAreHeldFromTheUsualDescriptorLimit() async throws {
        try world.stopBroker()
        try world.startBroker(wrapper: ["prlimit", "--nofile=1024:"])
        let apps = (0..<4).map { "com.example.many\($0)" }
        for name in apps {
            try world.addProvider(name)
            try await app.ask("multiply", 499, of: name)
        }
        let held = try await world.status().apps.filter { apps.contains($0.bundleID) }.map(\.connections)
        XCTAssertEqual(held, [500, 500, 500, 500])
        for name in apps { expect(try await app.ask("callFromEach", .string(provider), of: name).params, 499) }
    }

    func testOneConnectionOrChannelTooManyIsRefusedAndNamesTheApp() async throws {
        try world.addProvider(greedy)
        try await app.ask("multiply", .integer(Int64(Limits.connectionsPerApp - 1)), of: greedy)
        await expectError(.limitExceeded, saying: "\(greedy) already has 1024 connections") {
            try await app.ask("multiply", 1, of: greedy)
        }
        try await app.ask("callFromEach", .string(provider), of: greedy)
        await expectError(.limitExceeded, saying: "\(greedy) already has 1024 channels") {
            try await app.ask("callFromEach", .string(greedy), of: greedy)
        }
        try await app.echoFileAndBulk()
    }

    func testOneServiceTooManyIsRefusedAndTheRestStay() async throws {
        let app = try app
        let names = (0..<Limits.servicesPerApp).map { "a.s\($0)" + String(repeating: "x", count: 100) }
        try await app.provide(names.map { try ServiceKey(id: $0, version: .initial) }) { _ in Reply(params: 1) }
        await expectError(.limitExceeded, saying: "1024 services") { try await app.provide("a.more") { _ in nil } }
        try world.restartBroker()
        expect(try await app.call(consumer, service: names[0], method: "any").params, 1)
        // All their names together would not fit the frame that refuses this.
        await expectError(.serviceNotFound, saying: "and 1004 more") { try await app.ask("any", of: consumer) }
    }

    func testEndlessInputIsRefusedUnderAMemoryCap() throws {
        try XCTSkipIf(isSanitized, "A sanitizer cannot start under the cap.")
        for (verb, limit) in [
            ("call --as \(consumer) \(testService) echo", "64 MiB"), ("app register", "4 MiB"),
            ("service add", "4 MiB"),
            ("policy apply", "4 MiB"),
        ] {
            let script = "prlimit --data=\(512 << 20) appkinetics \(verb) - </dev/zero"
            let ending = try world.start(["sh", "-c", script]).finish()
            XCTAssertEqual(ending.status, .exited(1), verb)
            assertContains(ending.errors, "over the limit of \(limit)")
        }
    }

    private func forgerWithFrozenPeer() async throws -> (Forger, RunningProcess) {
        let reader = try world.addProvider(deaf)
        let sender = try await world.addConsumer(greedy)
        try await sender.ask("echo", of: deaf)
        reader.freeze()
        return (try Forger(onChannelOf: sender), reader)
    }
}

/// Writes frames of its own making on an app's only channel, as fast as the broker takes them.
private final class Forger: @unchecked Sendable {
    private(set) var framesSent: UInt64 = 0
    private let loop: EventLoop
    private let stream: FrameStream
    private let channel: ChannelID

    init(onChannelOf app: Application) throws {
        loop = app.session.loop
        (stream, channel) = try loop.withLock {
            let link = try XCTUnwrap(app.session.broker.connection.value.link)
            return (link.state.value.stream, try XCTUnwrap(app.session.calls.consumer.value.channels.keys.first))
        }
    }

    var isConnected: Bool { loop.withLock { stream.isOpen } }

    func send(_ kind: ChannelHeader.Kind, size: Int, descriptors: [Descriptor] = []) async throws {
        while loop.withLock({ stream.queuedBytes > 0 }) { await Task.yield() }
        try Task.checkCancellation()
        var header = ChannelHeader(channel: channel, kind: kind, isFromProvider: false)
        // Past the app's own frames.
        header.sequence = framesSent + 10
        header.descriptorCount = descriptors.count
        framesSent += 1
        loop.withLock {
            stream.send(header.frame(carrying: Array(repeating: 0, count: size)), descriptors: descriptors)
        }
    }
}
