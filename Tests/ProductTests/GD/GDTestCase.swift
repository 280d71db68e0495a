import KineticsSystem
import XCTest

/// The GD test app, driven through its standard input.
final class GDApp {
    let process: RunningProcess
    private let commands: Descriptor

    init(_ bundleID: String, in world: World, variables: [String: String?] = [:]) throws {
        var command = world.command(["gd-test-app"], variables: variables.merging(["APPKINETICS_APP": bundleID]) { $1 })
        let pipe = try Descriptor.pipe()
        command.input = pipe.reader
        commands = pipe.writer
        process = try RunningProcess(command)
    }

    @discardableResult
    func tell(_ command: String) throws -> GDApp {
        try commands.write(command + "\n")
        return self
    }

    /// The next line that starts so. Request IDs and the Inbox's times read as ID and TIME unless `exactly` is set.
    @discardableResult
    func next(_ prefix: String, exactly: Bool = false) throws -> String {
        var skipped: [String] = []
        while true {
            guard let line = try? process.readLine() else {
                throw TestFailure("No \(prefix.quoted) came after \(skipped). \(process.errorsSoFar)")
            }
            guard !line.hasPrefix(prefix) else {
                return exactly
                    ? line
                    : line.replacing(/[0-9A-F-]{36}|[0-9a-f]{32}-\d+/, with: "ID").replacing(
                        /\d{4}(-\d\d){5}-\d{3}/, with: "TIME")
            }
            skipped.append(line)
        }
    }

    /// The next callbacks of the service or the client.
    func callbacks(_ count: Int) throws -> [String] {
        var lines: [String] = []
        while lines.count < count {
            let line = try next("")
            if ["did", "will", "client", "threw"].contains(where: line.hasPrefix) { lines.append(line) }
        }
        return lines
    }
}

class GDTestCase: ProductTestCase {
    /// Dropping one would close its pipes, and end it.
    private var started: [GDApp] = []

    override func tearDown() async throws {
        started = []
        try await super.tearDown()
    }

    /// Registers, starts and authorizes the GD test app.
    func addGDApp(_ bundleID: String, providing services: String..., variables: [String: String?] = [:]) throws -> GDApp
    {
        _ = try World.succeeded(
            world.attempt(
                ["app", "register", "--bundle-id", bundleID, "--exec", World.program("gd-test-app")]
                    + services.flatMap { ["--provides", $0] }), [bundleID])
        try world.activate(bundleID)
        let app = try GDApp(bundleID, in: world, variables: variables).tell("authorize")
        started.append(app)
        try app.next("event authorized")
        if !services.isEmpty { try awaitServing(bundleID) }
        return app
    }

    /// A GD app starts to serve just after its authorized event, and a request before that would launch another.
    private func awaitServing(_ bundleID: String) throws {
        try world.shell("until grep -qsx \(bundleID) \(try world.home.volatileFolder())/serving/*; do :; done")
    }
}
