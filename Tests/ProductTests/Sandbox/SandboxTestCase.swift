import AppKinetics
import KineticsSystem
import XCTest

let boxed: String = "com.example.boxed"

/// A real home with a password and a consumer, on a machine where sandboxes can be made.
class SandboxTestCase: PasswordTestCase {
    /// The start of a shell command that calls the sandboxed app.
    let call: String = "appkinetics call --as \(consumer) --to \(boxed) \(testService)"

    var container: String { world.home.container(of: boxed) }

    override func setUp() async throws {
        try await super.setUp()
        let trial = try world.start(["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"])
            .finish()
        try XCTSkipUnless(trial.code == 0, "This machine forbids user namespaces. \(trial.errors)")
    }

    /// Adds the sandboxed app, whose handler is this script.
    func addHandler(_ script: String) throws {
        try world.addApp(boxed, "--sandbox", "--provides", testService, "--", world.script("app/handler", script))
    }

    /// Adds the sandboxed app, whose program runs the script that `app run` is given.
    func addShell() throws { try world.addApp(boxed, "--sandbox", "--exec", world.script("app/shell", #"eval "$1""#)) }

    @discardableResult
    func runInside(_ script: String) throws -> RunningProcess.Ending {
        try world.cli("app", "run", boxed, "--", script)
    }

    func addTestApp() throws {
        try world.addApp(boxed, "--sandbox", "--exec", World.program("test-app"), "--provides", testService)
        // A sanitizer has to find its options inside, and to get its reports out.
        guard let folder = Environment["SANITIZER_FOLDER"] else { return }
        try world.cli(
            "app", "register", "--bundle-id", boxed, "--allow", "env=ASAN_OPTIONS", "--allow", "env=TSAN_OPTIONS",
            "--allow", "write=" + folder)
    }

    /// The one process of the sandboxed app that is connected.
    func connectedProcess() async throws -> ProcessID {
        let pids = try await world.pids(of: boxed)
        XCTAssertEqual(pids.count, 1)
        return try XCTUnwrap(pids.first.flatMap(ProcessID.init(pid:)))
    }
}
