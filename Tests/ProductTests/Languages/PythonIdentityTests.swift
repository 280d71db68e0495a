import AppKinetics
import KineticsSystem
import XCTest

/// Which Python script is the app, with the real interpreter, in a home that has a password.
final class PythonIdentityTests: ProductTestCase {
    private let source: String = """
        #!/usr/bin/env python3
        import os, sys
        import appkinetics

        with appkinetics.authorize(os.environ.get("CLAIM")) as app:
            if "APPKINETICS_LAUNCHED" in os.environ:
                app.provide("\(testService)")(lambda request: os.path.basename(sys.argv[0]))
                app.serve()
            print(app.bundle_id)

        """

    override func setUp() async throws {
        try await super.setUp()
        try XCTSkipIf(isSanitized, "An interpreter cannot load a sanitized library.")
        try world.useLibrary()
        try world.startBroker(development: false)
        for name in ["app.py", "other.py"] { try world.write(name, source.utf8, mode: 0o700) }
    }

    func testLauncherIsTheAppOnlyWithTheRegisteredScript() throws {
        let launcher = "#!/usr/bin/python3\nimport runpy, sys\nrunpy.run_path(sys.argv[1])\n"
        try world.addApp(provider, "--exec", world.write("launcher", launcher.utf8, mode: 0o700), "--", "app.py")
        XCTAssertEqual(try world.cli("app", "run", provider).output, provider + "\n")
        let ending = try world.start([world.folder + "/launcher", "other.py"], variables: ["CLAIM": provider]).finish()
        XCTAssertEqual(ending.output, "")
        assertContains(ending.errors, "appkinetics app run \(provider)")
    }

    func testOfTwoScriptsOnOneInterpreterOnlyTheRegisteredOneIsTheApp() async throws {
        let caller = try await world.addConsumer()
        try world.addApp(provider, "--provides", testService)
        let wrapper = try world.script("wrapper", "exec python3 \(world.folder)/app.py")
        for program in [["./app.py"], [World.python, "--", "app.py"], [wrapper]] {
            let words = ["app", "register", "--bundle-id", provider, "--exec"] + program
            _ = try World.succeeded(world.attempt(words), words)
            expect(try await caller.ask("name").params, "app.py")
            try await world.killProcesses(of: provider)
            XCTAssertEqual(try world.cli("app", "run", provider).output, provider + "\n")
            let byHand = program == [wrapper] ? [] : ["./app.py", "python3 app.py", "python3 -u app.py"]
            for command in byHand { XCTAssertEqual(try world.shell(command).output, provider + "\n", command) }

            for command in ["./other.py", "python3 other.py app.py", "python3 -c 'import other' app.py"] {
                let ending = try world.start(["sh", "-c", command], variables: ["CLAIM": provider]).finish()
                XCTAssertEqual(ending.output, "", command)
                assertContains(ending.errors, "appkinetics app run \(provider)")
            }
        }
    }
}
