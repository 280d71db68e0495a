import KineticsSystem
import XCTest

/// The programs lie in a versioned folder, and `bin` has links to them.
final class InstallLocationTests: ProductTestCase {
    private func install(version: String, linkedFrom bin: String = "bin") throws {
        try world.shell(
            """
            rm -rf versions; mkdir -p versions/\(version) \(bin.shellWord)
            cp \(World.program("appkinetics")) \(World.program("appkineticsd")) versions/\(version)
            ln -sf "$PWD"/versions/\(version)/* \(bin.shellWord)
            """)
    }

    private func addURLHandler() throws {
        try XCTSkipIf(
            Path.program(named: "xdg-open") == nil || Path.program(named: "desktop-file-validate") == nil,
            "xdg-utils or desktop-file-utils is not installed.")
        try world.startBroker()
        try world.shell("mkfifo seen; mkdir .config")
        try world.cli("app", "register", "--bundle-id", provider, "--scheme", "notes", "--", "sh", "-c", "cat >seen")
    }

    private func assertURLOpens(line: UInt = #line) throws {
        let script = """
            desktop-file-validate .local/share/applications/*.desktop
            DISPLAY=:none BROWSER=false xdg-open 'notes://plan?a=$(b) c'; cat seen
            """
        XCTAssertEqual(try world.shell(script).json, ["url": "notes://plan?a=$(b) c"], line: line)
    }

    func testURLOpensAfterAnUpgradeThroughALink() throws {
        try addURLHandler()
        try install(version: "1")
        try world.shell("PATH=$PWD/bin:$PATH appkinetics app desktop-entry \(provider)")
        try install(version: "2")
        try assertURLOpens()
    }

    func testURLOpensWhateverThePathsHold() async throws {
        try await replaceWorld(with: World(homeName: "my 100% 'home'"))
        try addURLHandler()
        let folder = #"my $(apps) \ a=b"#.shellWord
        try world.shell(
            "mkdir \(folder); cp \(World.program("appkinetics")) \(folder); ./\(folder)/appkinetics app desktop-entry \(provider)"
        )
        try assertURLOpens()
        XCTAssertEqual(try world.troubles(in: "desktop").count, 0)
        try world.cli("app", "desktop-entry", provider, "--remove")
        XCTAssertEqual(
            try Files.list(world.folder + "/.local/share/applications").filter { $0.hasPrefix("appkinetics") }, [])
    }

    func testDoctorMendsAnEntryThatNoLongerWorks() throws {
        try addURLHandler()
        let entry = try XCTUnwrap(world.cli("app", "desktop-entry", provider, "--json").json["file"]?.string)
        // The first two give entries as release 0.1.0 wrote them.
        let edits = [
            ("/^TryExec/d; s|^Exec=.* open|Exec=/removed/appkinetics open|", "/removed/appkinetics"),
            (#"/^TryExec/d; s|^Exec=.* open|Exec="/my apps/appkinetics" open|"#, "quotes"),
            ("s|handler/notes|handler/older|", "other URL schemes"),
        ]
        for (edit, cause) in edits {
            try world.shell("sed -i \(edit.shellWord) \(entry.shellWord)")
            let trouble = try XCTUnwrap(world.troubles(in: "desktop").first)
            assertContains(trouble.message, cause)
            try world.shell(trouble.fix)
            XCTAssertEqual(try world.troubles(in: "desktop").count, 0)
        }
        try assertURLOpens()
    }

    func testRunningBrokerLaunchesScriptAppsAfterAnUpgrade() throws {
        try install(version: "1")
        try world.start([world.folder + "/bin/appkineticsd", "--dev"], variables: ["PATH": "/usr/bin:/bin"])
            .awaitLine("ready")
        try world.cli("app", "register", "--bundle-id", provider, "--provides", testService, "--", "cat")
        try install(version: "2")
        XCTAssertEqual(try world.cli("call", "--as", provider, testService, "echo", "1").output, "1\n")
    }

    func testCommandUnderRunFindsTheProgramAfterAnUpgrade() throws {
        try install(version: "1")
        let upgrade = "mv versions/1 versions/2; ln -sf $PWD/versions/2/* bin; appkinetics app list --json"
        XCTAssertEqual(try world.shell("PATH=/usr/bin:/bin bin/appkinetics run -- sh -ec '\(upgrade)'").json, [])
    }
}
