import AppKinetics
import KineticsSystem
import XCTest

final class ScriptIdentityTests: IdentityTestCase {
    func testOnlyTheRegisteredScriptIsTheApp() throws {
        try register(provider, "--exec bin/python3 -- app.py")
        try world.shell("touch elsewhere/app.py; ln -s app.py link.py; mkdir copy; cp bin/python3 copy/")
        try assert(
            "python3 app.py", "python3 -u ./app.py --flag other.py", "python3 -uW error -X dev -- link.py",
            "cd elsewhere; python3 ../app.py", "cd /; python3 \(world.folder)/app.py",
            "TEST_APP_MOVES_TO=/ python3 app.py", become: provider)
        try assertRefused(
            "python3 other.py", "python3 other.py app.py", "python3 -c pass app.py", "python3 -uc app.py",
            "python3 -m app.py", "python3 -W app.py other.py", "python3 - app.py", "python3",
            "cd elsewhere; python3 app.py", "env -C elsewhere python3 app.py", "copy/python3 app.py")
        assertContains(try output(of: "copy/python3 app.py"), "appkinetics app run \(provider)")
    }

    func testTwoScriptsOnOneInterpreterAreTwoApps() throws {
        try world.shell("mv bin/python3 bin/unheard-of")
        try register(provider, "--exec unheard-of -- app.py")
        try register(other, "--exec unheard-of -- -u other.py")
        try assert("unheard-of -u app.py other.py", "appkinetics app run \(provider)", become: provider)
        try assert("unheard-of other.py app.py", "appkinetics app run \(other)", become: other)
        try assertRefused("unheard-of -c app.py", "unheard-of")
        for app in [provider, other] { XCTAssertEqual(try describeRunning(app)["app"], .string(app)) }
    }

    func testScriptWithAFirstLineIsKnownByTheInterpreterThatItAsksFor() async throws {
        try world.shell("mkdir -p venv/bin; ln -s ../../bin/python3 venv/bin/python; cp bin/python3 bin/viewer")
        let heads = [
            "#!/usr/bin/env python3", "#!/usr/bin/env -S python3 -u", "#!\(world.folder)/venv/bin/python",
            "#!/bin/sh\n'''exec' \(python) \"$0\" \"$@\"",
        ]
        for head in heads {
            try world.shell("rm app.py other.py")
            for name in ["app.py", "other.py"] { try world.write(name, (head + "\n").utf8, mode: 0o700) }
            try register(provider, "--exec ./app.py")
            try assert("./app.py", "python3 -u app.py", "appkinetics app run \(provider)", become: provider)
            try assertRefused("./other.py app.py", "viewer app.py")
            XCTAssertEqual(try describeRunning()["app"], .string(provider))
            try await world.killProcesses(of: provider)
        }
    }

    func testVersionManagersShimStandsForTheInterpreterThatItRuns() throws {
        try world.shell("mkdir versions; mv bin/python3 versions/python3.12")
        try world.script("bin/python3", "exec \(world.folder)/versions/python3.12 \"$@\"")
        try register(provider, "--exec python3 -- app.py")
        try assert("python3 app.py", become: provider)
        try assertRefused("python3 other.py")
        XCTAssertEqual(try describeRunning()["app"], .string(provider))
    }

    func testVirtualEnvironmentKeepsItsLinkAndArgumentsTheirFolder() throws {
        try world.shell("mkdir -p project/.venv/bin; ln -s \(python) project/.venv/bin/python; touch project/main.py")
        try world.shell(
            "cd project; appkinetics app register --bundle-id \(provider) --provides \(testService) --exec .venv/bin/python -- main.py 'a b'"
        )
        let folder = Value.string(world.folder + "/project")
        let shown = try world.cli("app", "show", provider, "--json").json
        XCTAssertEqual(shown["executable"], .string(world.folder + "/project/.venv/bin/python"))
        let launched = try describeRunning()
        for facts in [shown, launched] {
            XCTAssertEqual([facts["arguments"], facts["folder"]], [["main.py", "a b"], folder])
        }
        assertContains(try world.cli("app", "show", provider).output, "main.py 'a b'")
        try assert("project/.venv/bin/python project/main.py", become: provider)

        try register(provider, "--scheme notes")
        XCTAssertEqual(try world.cli("app", "show", provider, "--json").json["arguments"], ["main.py", "a b"])
        try register(provider, "--exec /bin/true")
        XCTAssertEqual(try world.cli("app", "show", provider, "--json").json["arguments"], [])
    }

    func testModuleIsKnownByItsArgumentsAndFolder() throws {
        try register(provider, "--exec python3 -- -m notes")
        try assert("python3 -m notes --verbose", "cd /; appkinetics app run \(provider)", become: provider)
        try assertRefused("python3 -m other", "python3 app.py", "cd elsewhere; python3 -m notes")
    }

    func testOrdinaryProgramIsKnownWhateverItsArguments() throws {
        try world.shell("mv bin/python3 bin/notes")
        try register(provider, "--exec notes -- serve --quiet")
        try assert("notes", "notes app.py", become: provider)
    }

    func testBareInterpreterIsWarnedOfAndGivesWayToAScriptsOwnApp() throws {
        let warning = try world.cli("app", "register", "--bundle-id", other, "--exec", python).errors
        assertContains(warning, "any script that it runs can pass for \(other)")
        try world.shell("ln -s app.py current.py")
        XCTAssertEqual(
            try world.cli("app", "register", "--bundle-id", provider, "--exec", python, "--", "current.py").errors, "")
        try assert("python3 other.py", "python3", "APPKINETICS_APP=\(other) python3 app.py", become: other)
        try assert("python3 app.py", become: provider)
        try world.shell("ln -sf other.py current.py")
        try assert("python3 other.py", become: provider)
    }

    func testRefusalGivesTheCommandThatRegistersTheScriptAndNoOtherArgument() throws {
        let refusal = try output(of: "python3 app.py --token hunter2")
        XCTAssertFalse(refusal.contains("hunter2"))
        try world.shell(
            String(
                XCTUnwrap(refusal.firstMatch(of: /Register it with: (.*app\.py)/)).1.replacing(
                    " ID ", with: " \(provider) ")))
        try assert("python3 app.py", become: provider)
    }

    func testMissingScriptIsNamed() throws {
        try expectRefusal(
            "app", "register", "--bundle-id", provider, "--exec", python, "--", "-u", "ap.py", is: "fileNotFound",
            saying: "no script \"ap.py\"")
        try register(provider, "--exec python3 -- app.py")
        try world.shell("rm app.py")
        try expectRefusal(
            "call", "--as", provider, testService, "any", is: "launchFailed", saying: "app.py\" is missing")
    }
}
