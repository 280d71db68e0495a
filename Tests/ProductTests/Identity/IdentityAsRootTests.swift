import KineticsSystem
import XCTest

final class IdentityAsRootTests: ProductTestCase {
    override func setUp() async throws {
        try XCTSkipUnless(geteuid() == 0, "This needs root. Run: sudo make test")
        try await super.setUp()
    }

    func testProgramWithAFileCapabilityIsLaunchedAndRunAsItsApp() throws {
        let setcap = ["/usr/sbin/setcap", "/sbin/setcap"].first(where: Files.isExecutable)
        try XCTSkipIf(setcap == nil, "libcap2-bin is not installed.")
        let script = """
            cp "$(command -v test-app)" disk/capable; \(setcap ?? "") cap_net_bind_service=ep disk/capable
            $user appkinetics app register --bundle-id a.b --provides \(testService) --exec disk/capable
            $user appkinetics app register --bundle-id a.c --provides a.c --exec disk/capable -- a.c
            $user appkinetics activate --as a.c --easy
            [[ $($user appkinetics call --as a.b a.c echo 1) == 1 ]]
            export TEST_APP_IS_INTERPRETER=1 TEST_APP_EXITS_WITH=0
            [[ $($user appkinetics app run a.b) == *'"app":"a.b"'* ]]
            [[ $($user env APPKINETICS_APP=a.b disk/capable) == *wrongExecutable*'appkinetics app run a.b'* ]]
            """
        // The temporary folder may be mounted so that capabilities are ignored.
        try withOwnMounts(before: "mkdir disk; mount -t tmpfs tmpfs disk", script)
    }

    func testUnderSystemdAWrapperIsItsAppAndHandlersFindTheCommandLine() throws {
        let script = """
            mkfifo ready; appkineticsd >ready & read line <ready
            printf '#!/bin/sh\\necho password\\n' >askpass; printf '#!/bin/sh\\nexec test-app "$@"\\n' >wrapper
            chmod +x askpass wrapper; export APPKINETICS_ASKPASS=$PWD/askpass
            systemctl --user set-environment PATH=/usr/bin:/bin TEST_APP_IS_INTERPRETER=1
            mkdir project; cd project
            appkinetics app register --bundle-id a.program --provides \(testService) --exec ../wrapper -- '$HOME %h'
            appkinetics app register --bundle-id a.script --provides a.script -- sh -c 'appkinetics app list --json'
            for app in a.program a.script; do appkinetics access-key issue $app --user a@b | appkinetics activate --as $app --user a@b; done
            appkinetics call --as a.script \(testService) describe
            appkinetics call --as a.script a.script any
            kill %1; wait
            """
        let output = try underSystemd(script)
        XCTAssertNotNil(
            output.firstMatch(of: /"app":"a.program","arguments":\["\$HOME %h"\],"folder":"[^"]*\/project"/), output)
        assertContains(output, #""bundleID":"a.script""#)
    }
}
