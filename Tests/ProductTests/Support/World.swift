import AppKinetics
import CLinux
import Foundation
import KineticsProtocol
import KineticsSystem

/// A temporary home, and the real programs that run against it.
final class World {
    static let user: String = "user@example.com"
    static let password: String = "correct horse battery staple"

    let folder: String
    let home: Home
    var environment: [String: String]
    /// For the broker alone, and so for what it launches.
    var brokerVariables: [String: String?] = [:]
    private(set) var broker: RunningProcess?
    private(set) var isDevelopment: Bool = false
    private var apps: [Application] = []
    private var processes: [RunningProcess] = []

    /// Where the worlds of most tests lie.
    static let onDisk: String = Environment["TMPDIR"] ?? "/tmp"

    /// For tests of hundreds of trials that hold or simulate the syncs themselves, and so learn nothing from a disk.
    /// Containers often have a small `/dev/shm` that runs no scripts, and there the disk has to do.
    static let inMemory: String = {
        var system = statvfs()
        let isRoomy = statvfs("/dev/shm", &system) == 0 && UInt64(system.f_bavail) * UInt64(system.f_frsize) > 1 << 30
        let runsScripts = system.f_flag & noExecFlag == 0
        return isRoomy && runsScripts ? "/dev/shm" : onDisk
    }()

    /// `ST_NOEXEC`, which Glibc does not show to Swift.
    private static let noExecFlag: UInt = 8

    init(homeName: String = "home", in place: String = onDisk) throws {
        // Launched apps outlive the broker. As orphans they become this process's children, and can be cleaned up.
        ak_set_subreaper()
        folder = try Files.makeTemporaryFolder(in: place, prefix: "ak-test-")
        home = try Home(root: "\(folder)/\(homeName)")
        environment = [
            "APPKINETICS_HOME": home.root ?? "", "HOME": folder, "TMPDIR": folder,
            "PATH": "\(Self.program("")):/usr/bin:/bin", "XDG_DATA_DIRS": "/nonexistent",
        ]
        for (name, value) in Environment.all
        where name.hasSuffix("SAN_OPTIONS") || ["LLVM_PROFILE_FILE", "SWIFT_BACKTRACE"].contains(name) {
            environment[name] = value
        }
        environment["APPKINETICS_ASKPASS"] = try askpass(answering: [Self.password])
    }

    static func program(_ name: String) -> String { "\(Bundle.main.bundleURL.path)/\(name)" }

    func destroy() async throws {
        for app in apps { await app.close(gracePeriod: .zero) }
        // These are this process's own children, and none is reaped before it is signalled.
        while true {
            let children = ProcessID.children.filter { !Self.isSymbolizer($0) }
            if children.isEmpty { break }
            for pid in children { kill(pid, SIGKILL) }
            for pid in children { waitpid(pid, nil, 0) }
        }
        try home.removeVolatileFiles()
        try Files.remove(folder)
    }

    /// A sanitizer starts one for its first report, and would end this process with SIGPIPE if it were gone at the next.
    private static func isSymbolizer(_ pid: Int32) -> Bool {
        (try? statusLine("Name", of: pid)) == "Name:\tllvm-symbolizer"
    }

    // MARK: Files

    @discardableResult
    func write(_ name: String, _ contents: some Sequence<UInt8>, mode: mode_t = 0o600) throws -> String {
        let path = "\(folder)/\(name)"
        try Files.makeFolder(Path.parent(of: path))
        try Files.open(path, O_WRONLY | O_CREAT | O_TRUNC, mode: mode).write(Array(contents))
        return path
    }

    @discardableResult
    func script(_ name: String, _ body: String) throws -> String {
        try write(name, "#!/bin/sh\n\(body)\n".utf8, mode: 0o700)
    }

    func read(_ name: String) throws -> [UInt8] {
        try Files.read(Path.isAbsolute(name) ? name : "\(folder)/\(name)", limit: 1 << 30)
    }

    /// A program that gives these answers in turn, and then the last again. It notes each prompt in `prompts`.
    func askpass(answering answers: [String]) throws -> String {
        let name = "askpass-\(randomBytes(4).hex)"
        let list = try write(name + ".answers", (answers.joined(separator: "\n") + "\n").utf8).shellWord
        return try script(
            name,
            "printf '%s\\n' \"$1\" >>\(folder)/prompts; head -n 1 \(list); [ $(wc -l <\(list)) = 1 ] || sed -i 1d \(list)"
        )
    }

    var prompts: [String] { String(decoding: (try? read("prompts")) ?? [], as: UTF8.self).fields(separatedBy: "\n") }

    func forgetPrompts() throws { try Files.remove(folder + "/prompts") }

    /// Every file below a folder.
    func files(under path: String) throws -> [String] {
        try Files.list(path).flatMap { name in
            try Files.status("\(path)/\(name)", followLinks: false)?.isFolder == true
                ? files(under: "\(path)/\(name)") : ["\(path)/\(name)"]
        }
    }

    // MARK: Programs

    /// A nil among `variables` unsets one.
    func command(_ words: [String], variables: [String: String?] = [:]) -> Command {
        let built = Self.program(words[0])
        var command = Command(
            [Files.isExecutable(built) ? built : Path.program(named: words[0]) ?? words[0]] + words.dropFirst(),
            environment: environment)
        for (name, value) in variables { command.environment[name] = value }
        command.folder = folder
        return command
    }

    func start(_ words: [String], input: String = "", variables: [String: String?] = [:]) throws -> RunningProcess {
        let process = try RunningProcess(command(words, variables: variables), input: input.nativeBytes)
        // Dropping a live process would close its output, and the next line that it printed would kill it.
        processes = processes.filter { !$0.hasFinished } + [process]
        return process
    }

    /// Runs the command line to its end.
    func attempt(_ words: [String], input: String = "", variables: [String: String?] = [:]) throws
        -> RunningProcess.Ending
    {
        try start(["appkinetics"] + words, input: input, variables: variables).finish()
    }

    /// Runs the command line, which must succeed.
    @discardableResult
    func cli(_ words: String..., input: String = "", variables: [String: String?] = [:]) throws -> RunningProcess.Ending
    {
        try Self.succeeded(attempt(words, input: input, variables: variables), words)
    }

    /// Runs a shell script, which must succeed.
    @discardableResult
    func shell(_ script: String) throws -> RunningProcess.Ending {
        try Self.succeeded(start(["bash", "-euo", "pipefail", "-c", script]).finish(), [script])
    }

    static func succeeded(_ ending: RunningProcess.Ending, _ words: [String]) throws -> RunningProcess.Ending {
        guard ending.status == .exited(0) else { throw TestFailure("\(words) \(ending.status): \(ending.errors)") }
        return ending
    }

    // MARK: The broker

    /// `wrapper` is a command that runs the broker.
    func startBroker(development: Bool = true, wrapper: [String] = []) throws {
        isDevelopment = development
        let words = wrapper + [Self.program("appkineticsd")] + (development ? ["--dev"] : [])
        broker = try start(words, variables: brokerVariables).awaitLine("ready")
    }

    @discardableResult
    func stopBroker(_ signal: Int32 = SIGTERM) throws -> RunningProcess.Ending? {
        try broker.take()?.finish(after: signal)
    }

    func restartBroker(_ signal: Int32 = SIGKILL) throws {
        try stopBroker(signal)
        try startBroker(development: isDevelopment)
    }

    func status() async throws -> BrokerStatus {
        let link = try await BrokerLink.administer(home, on: EventLoop.shared())
        defer { link.close() }
        return try await link.request(FetchStatus())
    }

    func pids(of bundleID: String) async throws -> [Int32] {
        try await status().apps.first { $0.bundleID == bundleID }?.pids ?? []
    }

    /// Kills an app's processes, which the test's own broker launched, and waits until the broker has seen it.
    func killProcesses(of bundleID: String) async throws {
        // Whatever comes through a tap has this process's ID.
        let victims = try await pids(of: bundleID).filter { $0 != getpid() }
        for pid in victims { kill(pid, SIGKILL) }
        try await eventually("\(bundleID) is gone") {
            try await pids(of: bundleID).allSatisfy { !victims.contains($0) }
        }
    }

    // MARK: Apps

    /// Registers and activates an app.
    func addApp(_ bundleID: String, _ options: String..., user: String = World.user) throws {
        _ = try Self.succeeded(attempt(["app", "register", "--bundle-id", bundleID] + options), options)
        try activate(bundleID, user: user)
    }

    func activate(_ bundleID: String, user: String = World.user, variables: [String: String?] = [:]) throws {
        try cli(
            "activate", "--as", bundleID, "--user", user, input: accessKey(for: bundleID, user: user),
            variables: variables)
    }

    func accessKey(for bundleID: String, user: String = World.user) throws -> String {
        try cli("access-key", "issue", bundleID, "--user", user).output
    }

    /// Starts the test app as an app that is registered for it.
    func startTestApp(_ bundleID: String, _ services: String...) throws -> RunningProcess {
        try start(["test-app"] + services, variables: ["APPKINETICS_APP": bundleID]).awaitLine("ready")
    }

    /// Registers, activates and starts the test app.
    @discardableResult
    func addProvider(_ bundleID: String = provider) throws -> RunningProcess {
        try addApp(bundleID, "--exec", Self.program("test-app"), "--provides", testService)
        return try startTestApp(bundleID)
    }

    /// Registers and activates an app, and opens it in the test's own process.
    func addConsumer(_ bundleID: String = consumer) async throws -> Application {
        try addApp(bundleID)
        return try await open(bundleID)
    }

    func open(
        _ bundleID: String, home other: Home? = nil, options: AuthorizationOptions = AuthorizationOptions(),
        features: [Feature] = Feature.supported
    )
        async throws -> Application
    {
        var authorizer = Authorizer(bundleID: bundleID, home: other ?? home, options: options)
        authorizer.viaAdminSocket = true
        authorizer.features = features
        apps.append(try await authorizer.run())
        return apps[apps.count - 1]
    }
}

let provider: String = "com.example.provider"
let consumer: String = "com.example.consumer"
let testService: String = "com.example.test"

extension Application {
    /// Calls the test app.
    @discardableResult
    func ask(
        _ method: String, _ params: Value = .null, attaching attachments: [Attachment] = [], of app: String = provider,
        timeout: Duration? = patience
    ) async throws -> Reply {
        try await call(
            app, service: testService, method: method, params: params, attachments: attachments, timeout: timeout)
    }
}

/// Asks again until it is so. This is for states that no process announces, such as a count of descriptors.
func eventually(_ expectation: String, _ condition: () async throws -> Bool) async throws {
    let deadline = Instant.now + patience
    while try await !condition() {
        guard Instant.now < deadline else { throw TestFailure("It never became true that \(expectation).") }
        try await EventLoop.shared().sleep(for: .milliseconds(2))
    }
}
