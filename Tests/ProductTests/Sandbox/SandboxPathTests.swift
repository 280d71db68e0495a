import AppKinetics
import KineticsSystem
import XCTest

/// Which paths a sandbox can be given, and which it sees for the sake of its code.
final class SandboxPathTests: SandboxTestCase {
    private func expectRefused(_ allowance: String, saying cause: String, line: UInt = #line) throws {
        try expectRefusal(
            "app", "register", "--bundle-id", boxed, "--allow", allowance, is: "notAllowed", saying: cause, line: line)
    }

    func testPathThatExposesTheBrokerOrTheSessionIsRefused() throws {
        try addShell()
        try world.shell("ln -s home/data/containers innocent")
        let causes: KeyValuePairs<String, String> = [
            "read=/": "the broker's sockets", "read=~": "the broker's sockets",
            "read=home/run/admin": "the broker's sockets",
            "read=home/data/keyring": "the keys and data", "read=innocent/\(consumer)": "which leads to",
            "read=app/../home/data": "the keys and data", "read=~/.local": "the keys and data",
            "read=/run/user/0": "the runtime folder",
            "read=/tmp/.X11-unix": "sockets of your session", "read=/proc/self": "processes",
            "write=/usr/local": "system's own",
            "write=~/.config": "starts with your session", "write=\(World.program(""))": "on your PATH",
        ]
        for (allowance, cause) in causes { try expectRefused(allowance, saying: cause) }
        XCTAssertEqual(try world.summary(of: boxed)["sandbox"], ["allow": []])
        try expectRefusal(
            "app", "register", "--bundle-id", consumer, "--allow", "gpu", is: "invalidArgument", saying: "Add --sandbox"
        )
        try expectRefusal(
            "app", "register", "--bundle-id", boxed, "--no-confined", is: "invalidArgument", saying: "--no-sandbox")
    }

    func testNoSandboxCanWriteWhereAnAppsCodeLiesWhicheverComesFirst() throws {
        try addShell()
        try world.shell("mkdir -p links free/inner; ln -s ../tools links/way")
        try world.script("tools/tool", "")
        try world.cli("app", "register", "--bundle-id", provider, "--exec", "links/way/tool")
        for place in ["tools", "tools/tool", "links"] {
            try expectRefused("write=" + place, saying: "change what \(provider) runs")
        }
        try expectRefused("write=app", saying: "change what \(boxed) runs")

        try world.cli("app", "register", "--bundle-id", boxed, "--allow", "write=free")
        try expectRefusal(
            "app", "register", "--bundle-id", provider, "--exec", world.script("free/inner/tool", ""), is: "notAllowed",
            saying: "the sandboxed app \(boxed) could change")
    }

    func testInterpreterAndModulesOfAnotherAppAreItsCodeToo() throws {
        try addShell()
        try world.script("venv/bin/python", "")
        try world.write("project/main.py", "#!\(world.folder)/venv/bin/python\n".utf8, mode: 0o700)
        try world.cli("app", "register", "--bundle-id", provider, "--exec", "project/main.py")
        for place in ["venv", "venv/lib", "project/modules"] {
            try expectRefused("write=" + place, saying: "change what \(provider) runs")
        }
        try world.cli("app", "register", "--bundle-id", boxed, "--allow", "write=app/out")
    }

    func testLinkThatTheAppMadeCannotWidenANarrowerAllowance() throws {
        try addShell()
        try world.shell("mkdir shared private; appkinetics app register --bundle-id \(boxed) --allow write=shared")
        try runInside("ln -s ~/private ~/shared/inner")
        try expectRefused("write=shared/inner", saying: "If you mean")
        try expectRefusal(
            "app", "register", "--bundle-id", boxed, "--allow", "write=shared", "--allow", "read=shared/other",
            is: "notAllowed", saying: "could be replaced by a link")
    }

    func testFolderThatIsSwappedForALinkUnderARunningServeIsNotMounted() throws {
        try world.shell("mkdir -p shared/inner")
        try addHandler(#"ls ~/shared/inner | jq -R ."#)
        try world.cli("app", "register", "--bundle-id", boxed, "--allow", "read=shared/inner")
        try world.shell("\(call) m; rmdir shared/inner; ln -s ../home/run/admin shared/inner")
        try expectRefusal("call", "--as", consumer, testService, "m", is: "launchFailed", saying: "lead elsewhere")
    }

    func testLinkThatComesToLeadToTheKeysStopsTheLaunch() throws {
        try world.shell("mkdir real; echo seen >real/file; ln -s real shown")
        try addHandler(#"echo "\"$(cat ~/shown/file)\"""#)
        try world.cli("app", "register", "--bundle-id", boxed, "--allow", "read=shown")
        XCTAssertEqual(try world.shell("\(call) m").output, "\"seen\"\n")
        try world.shell("appkinetics app stop \(boxed); ln -sfn home/data shown")
        try expectRefusal("call", "--as", consumer, testService, "m", is: "launchFailed", saying: "the keys and data")
        assertContains(try world.troubles(in: "sandbox").map(\.message).joined(), "So \(boxed) cannot run")
    }

    func testProgramBringsItsFolderUnlessThatIsTheUsersHome() throws {
        try world.write("app/beside", [])
        try world.write("diary", [])
        let listing = #"ls "$(dirname "$0")""#
        try world.addApp(boxed, "--sandbox", "--exec", world.script("app/list", listing))
        XCTAssertEqual(try world.cli("app", "run", boxed).output, "beside\nlist\n")
        XCTAssertEqual(try world.summary(of: boxed)["reach"]?["reads"], [.string(world.folder + "/app")])
        try world.cli("app", "register", "--bundle-id", boxed, "--exec", world.script("list", listing))
        // The way to its container passes through "home".
        XCTAssertEqual(try world.cli("app", "run", boxed).output, "home\nlist\n")
    }

    func testSystemProgramGetsTheFolderOfItsRegistrationOnlyIfItNamesSomethingThere() throws {
        try world.write("papers/filter", "1".utf8)
        try world.addApp(boxed, "--sandbox", "--provides", testService)
        try world.shell("cd papers; appkinetics app register --bundle-id \(boxed) -- cat")
        XCTAssertEqual(try world.summary(of: boxed)["reach"]?["reads"], [])
        try world.shell("cd papers; appkinetics app add --bundle-id \(boxed) -- cat filter")
        XCTAssertEqual(try world.shell("\(call) m").output, "1\n")
        assertContains(world.prompts.joined(), "Reads: \(world.folder)/papers")
    }
}
