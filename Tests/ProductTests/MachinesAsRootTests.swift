import KineticsSystem
import TestSupport
import XCTest

/// Machines that are set up otherwise than a developer's: with systemd's sockets, or with a restricted `/proc`.
final class MachinesAsRootTests: ProductTestCase {
    private let hidingProcesses: String = "mount -t proc -o hidepid=2 proc /proc"

    /// Installs the shipped units, and activates the app a.b.
    private let installingUnits: String = """
        mkdir -p .config/systemd/user
        cp \(Checkout.root.shellWord)/packaging/appkinetics.socket .config/systemd/user
        sed 's|@BINDIR@|\(World.program(""))|' \(Checkout.root.shellWord)/packaging/appkinetics.service.in >.config/systemd/user/appkinetics.service
        systemctl --user daemon-reload; systemctl --user --quiet enable --now appkinetics.socket
        appkinetics policy set requirePassword false >&2
        appkinetics app register --bundle-id a.b --provides a.b -- cat >&2
        appkinetics access-key issue a.b --user a@b | appkinetics activate --as a.b --user a@b >&2
        data=.local/share/appkinetics
        """

    override func setUp() async throws {
        try XCTSkipUnless(geteuid() == 0, "This needs root. Run: sudo make test")
        try await super.setUp()
    }

    func testBrokerThatCannotStartGivesTheCauseAndServesOnceItIsMended() throws {
        let script = """
            \(installingUnits)
            mkfifo ready; appkinetics serve --as a.b -- echo '"the same process"' >ready & read line <ready
            kill -STOP $!
            systemctl --user stop appkinetics.service 2>/dev/null
            mv $data/registry.db sound.db; echo rubbish >$data/registry.db
            kill -CONT $!
            appkinetics status --json && exit 1
            appkinetics doctor --json && exit 1
            systemctl --user show --value --property NRestarts appkinetics.service
            mv sound.db $data/registry.db
            appkinetics call --as a.b a.b any
            kill $!
            """
        let lines = try underSystemd(script).fields(separatedBy: "\n")
        XCTAssertEqual(lines.count, 4, "\(lines)")
        for part in ["brokerUnavailable", "registry.db", "To start again, move"] { assertContains(lines[0], part) }
        XCTAssertNotNil(
            lines[1].firstMatch(of: /"fix":"To start again, move[^}]*"problem","message":"The broker cannot start/),
            lines[1])
        XCTAssertEqual(Array(lines.suffix(2)), ["0", "\"the same process\""])
    }

    func testStartThatFailsLateLeavesNothingThatStopsTheNext() throws {
        let script = """
            \(installingUnits)
            systemctl --user stop appkinetics.service 2>/dev/null
            mv $data/containers kept; touch $data/containers
            for attempt in 1 2; do appkinetics status 2>&1 && exit 1; done
            rm $data/containers; mv kept $data/containers
            appkinetics call --as a.b a.b any 7
            """
        let output = try underSystemd(script)
        XCTAssertEqual(output.matches(of: /cannot start.*containers/).count, 2, output)
        XCTAssertTrue(output.hasSuffix("\n7\n"), output)
    }

    func testCallInFlightSurvivesARestartWhereProcessesAreHidden() throws {
        let script = """
            $user appkinetics call --as a.b a.b any 1
            $user mkfifo started finish
            $user appkinetics app register --bundle-id a.slow --provides a.slow -- sh -c 'echo $PPID >started; cat finish'
            $user appkinetics access-key issue a.slow --user a@b | $user appkinetics activate --as a.slow --user a@b
            $user appkinetics call --as a.b a.slow any >reply & caller=$!
            read server <started
            $user test ! -e /proc/$server
            kill -KILL %1; wait %1 || true; start_broker
            echo 42 >finish; wait $caller
            [[ $(<reply) == 42 ]]

            # The new broker has only ever seen the provider hidden, and still clears up after it.
            $user appkinetics call --as a.b a.slow any --attach reply & caller=$!
            read again <started; [[ $again == $server ]]
            [[ -n $(find -L home/run/private -name reply) ]]
            kill -KILL $server; wait $caller && exit 1
            for _ in {1..3000}; do [[ -z $(find -L home/run/private -name reply) ]] && exit; done
            exit 1
            """
        try withOwnMounts(before: hidingProcesses, script)
    }

    func testRunEndsWhatItStartedWhereProcessesAreHidden() throws {
        let script = """
            \(hidingProcesses); chown 65534 . askpass*
            setpriv --reuid=65534 --regid=65534 --clear-groups appkinetics run -- sh -ec '
                appkinetics app register --bundle-id a.b --provides a.b -- sh -c "echo \\$PPID" >&2
                appkinetics access-key issue a.b --user a@b | appkinetics activate --as a.b --user a@b >&2
                appkinetics call --as a.b a.b any'
            """
        let ending = try World.succeeded(world.start(["unshare", "--mount", "bash", "-euc", script]).finish(), ["run"])
        XCTAssertNil(ProcessID(pid: try XCTUnwrap(Int32(ending.output.trimmed))))
    }

    func testTerminalForegroundIsRefusedBackgroundAuthorizeWhereProcessesAreHidden() throws {
        let definition = """
            <AppPolicyDefinition><pview><pe ref="a"/></pview><setting name="a"><text>
            <key>GD_SDK_Security_AllowBackgroundAuthorize</key><value>30</value></text></setting></AppPolicyDefinition>
            """
        let script = """
            $user appkinetics app-policy define a.b - <<<'\(definition)'
            $user appkinetics permission sign a.b background-authorize --embed
            $user appkinetics files --as a.b ls
            $user appkinetics lock
            $user appkinetics files --as a.b ls --background
            script -qec "$user appkinetics files --as a.b ls --background" screen && exit 1
            grep 'foreground of a terminal' screen
            """
        try withOwnMounts(before: hidingProcesses, script)
    }
}
