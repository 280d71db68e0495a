import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

/// Which build a program comes from: release 0.1.0, or this checkout.
enum Release: String, CaseIterable {
    case old
    case new

    static let oldFolder: String? = Environment["OLD_PROGRAMS"]

    var other: Release { self == .old ? .new : .old }
    var version: String { self == .old ? "0.1.0" : Product.version }
    /// The bundle ID of this release's test app.
    var app: String { "com.example.\(rawValue)" }

    func program(_ name: String) -> String { self == .old ? "\(Self.oldFolder ?? "")/\(name)" : World.program(name) }
}

/// Runs programs of both releases in one home that has a password. `make compat` provides the old ones.
class ReleaseTestCase: ProductTestCase {
    override func setUp() async throws {
        try XCTSkipIf(Release.oldFolder == nil, "OLD_PROGRAMS names no build of release 0.1.0. Run: make compat")
        try await super.setUp()
        for release in Release.allCases {
            XCTAssertEqual(try cli(release, "--version").output, "appkinetics \(release.version)\n")
        }
    }

    /// Begins afresh, with a broker of this release.
    func makeHome(broker release: Release) async throws -> RunningProcess {
        try await replaceWorld(with: World())
        return try await startBroker(release)
    }

    @discardableResult
    func startBroker(_ release: Release) async throws -> RunningProcess {
        let broker = try world.start([release.program("appkineticsd")]).awaitLine("ready")
        let status = try await world.status()
        XCTAssertEqual(status.pid, broker.pid)
        XCTAssertEqual(status.version, release.version)
        try assertProcess(broker.pid, runs: "appkineticsd", of: release)
        return broker
    }

    /// Starts an agent by hand, in place of the one that the broker would launch from beside itself.
    func startAgent(_ release: Release) async throws {
        try await world.killProcesses(of: Product.agentID)
        let agent = try world.start([release.program("appkinetics"), "agent"])
        try await eventually("the agent is there") { try await world.pids(of: Product.agentID) == [agent.pid] }
    }

    func assertOnlyAgent(isOf release: Release, file: StaticString = #filePath, line: UInt = #line) async throws {
        let pids = try await world.pids(of: Product.agentID)
        XCTAssertEqual(pids.count, 1, file: file, line: line)
        try assertProcess(XCTUnwrap(pids.first), runs: "appkinetics", of: release, file: file, line: line)
    }

    /// A process that holds keys hides its `exe`, but not the path that it was started by.
    func assertProcess(
        _ pid: Int32, runs name: String, of release: Release, file: StaticString = #filePath, line: UInt = #line
    ) throws {
        let path = String(
            decoding: try Files.read("/proc/\(pid)/cmdline", limit: 4096).prefix { $0 != 0 }, as: UTF8.self)
        XCTAssertEqual(try Path.resolved(path), try Path.resolved(release.program(name)), file: file, line: line)
    }

    /// Runs this release's command line, which must succeed.
    @discardableResult
    func cli(_ release: Release, _ words: String..., input: String = "", variables: [String: String?] = [:]) throws
        -> RunningProcess.Ending
    {
        let command = [release.program("appkinetics")] + words
        return try World.succeeded(world.start(command, input: input, variables: variables).finish(), command)
    }

    /// Registers and activates an app with this release's command line.
    func addApp(_ bundleID: String, _ options: String..., by release: Release) throws {
        let command = [release.program("appkinetics"), "app", "register", "--bundle-id", bundleID] + options
        _ = try World.succeeded(world.start(command).finish(), command)
        let key = try cli(release, "access-key", "issue", bundleID, "--user", World.user).output
        try cli(release, "activate", "--as", bundleID, "--user", World.user, input: key)
    }

    func addTestApp(_ release: Release) throws {
        try addApp(release.app, "--exec", release.program("test-app"), "--provides", testService, by: release)
    }

    @discardableResult
    func startTestApp(_ release: Release) throws -> RunningProcess {
        let process = try world.start([release.program("test-app")]).awaitLine("ready")
        try assertProcess(process.pid, runs: "test-app", of: release)
        return process
    }

    /// Starts this release's `serve` for the app `provider`.
    func startServe(_ release: Release, handler: String) throws {
        let words = [release.program("appkinetics"), "serve", "--as", provider, "--", "sh", "-ec", handler]
        try assertProcess(world.start(words).awaitLine("ready").pid, runs: "appkinetics", of: release)
    }

    func answering(_ answers: String...) throws -> [String: String?] {
        ["APPKINETICS_ASKPASS": try world.askpass(answering: answers)]
    }
}

extension Application {
    /// Has a release's test app make a call, with these attachments and then its secure file `storedFile`.
    @discardableResult
    func have(
        _ caller: Release, call address: String, _ method: String, _ params: Value = .null,
        attaching attachments: [Attachment] = [], storedFile: String? = nil
    ) async throws -> Reply {
        var order: [String: Value] = ["to": .string(address), "method": .string(method), "params": params]
        order["storedFile"] = storedFile.map(Value.string)
        return try await ask("forward", .dictionary(order), attaching: attachments, of: caller.app)
    }
}

extension Reply {
    var contentsByName: [String: Data] {
        get async throws {
            var contents: [String: Data] = [:]
            for attachment in attachments { contents[attachment.name] = try await attachment.data() }
            return contents
        }
    }
}
