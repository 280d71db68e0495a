import KineticsSystem
import TestSupport
import XCTest

/// What takes root to set up. The product itself still runs as other users here.
final class AsRootTests: ProductTestCase {
    override func setUp() async throws {
        try XCTSkipUnless(geteuid() == 0, "This needs root. Run: sudo make test")
        try await super.setUp()
    }

    // Fault 4.
    func testManagedPolicyOverridesTheUsersAndABadFileChangesNothing() throws {
        let script = """
            idle() { $user appkinetics policy show --json 2>&1 | tr -d '\\n'; }
            await() { for _ in {1..3000}; do [[ $(idle) == $1 ]] && return; done; echo "Never saw $1: $(idle)" >&2; exit 1; }
            $user appkinetics policy set idleTimeout 600
            mkdir /etc/appkinetics; echo '{"idleTimeout": 60} // Corporate.' >/etc/appkinetics/policy.json
            await '*"idleTimeout":60,*'
            $user appkinetics policy set idleTimeout 5 && exit 1
            echo '{"idleTimeout": 70, "maxWrongPasswords": "few"}' >/etc/appkinetics/policy.json
            await '*"maxWrongPasswords" must be*"idleTimeout":60,*'
            kill %1; wait; start_broker
            await '*"maxWrongPasswords" must be*"idleTimeout":60,*'
            $user appkinetics call --as a.b a.b any 1
            chown 65534 /etc/appkinetics/policy.json; echo '{}' >/etc/appkinetics/policy.json
            await '*Only root may own*"idleTimeout":60,*'
            rm /etc/appkinetics/policy.json
            await '*"idleTimeout":600,*'
            """
        let privateEtc = """
            mkdir upper; mount -t tmpfs tmpfs upper; mkdir upper/etc upper/work
            mount -t overlay overlay -o lowerdir=/etc,upperdir=upper/etc,workdir=upper/work /etc
            rm -rf /etc/appkinetics
            """
        try withOwnMounts(before: privateEtc, script)
    }

    // Fault 4.
    func testCallingUnlockingAndWipingWorkOnAFullDisk() throws {
        let script = """
            $user appkinetics files --as a.b put - note <<<kept
            $user appkinetics lock
            kill %1; wait
            cat /dev/zero >home/data/filler && exit 1
            start_broker
            [[ $($user appkinetics files --as a.b get note) == kept ]]
            $user appkinetics call --as a.b a.b any 1
            $user appkinetics files --as a.b put - note <<<lost && exit 1
            [[ $($user appkinetics files --as a.b get note) == kept ]]
            $user appkinetics app wipe a.b --yes
            [[ -z $(ls home/data/containers) ]]
            """
        try withOwnMounts(before: "mkdir -p home/data; mount -t tmpfs -o size=4m tmpfs home/data", script)
    }

    func testBackupIsRestoredByAnotherUser() throws {
        let script = """
            $user appkinetics files --as a.b put - note <<<kept
            $user appkinetics backup copy
            install -d -o 65533 other; install -o 65533 copy other/; printf '#!/bin/sh\\necho \(World.password)\\n' >other/askpass; chmod 755 . other/askpass
            other="setpriv --reuid=65533 --regid=65533 --clear-groups env APPKINETICS_ASKPASS=$PWD/other/askpass"
            [[ $($other appkinetics run --home other/home -- sh -c 'appkinetics restore other/copy >&2 && appkinetics files --as a.b get note') == kept ]]
            """
        try withOwnMounts(before: "", script)
    }

    func testUnderSystemdEachAppGetsAUnitOfItsOwn() throws {
        let script = """
            mkfifo ready; appkineticsd >ready & read line <ready
            printf '#!/bin/sh\\necho password\\n' >askpass; printf '#!/bin/sh\\necho out of luck; exit 3\\n' >broken; chmod +x askpass broken
            export APPKINETICS_ASKPASS=$PWD/askpass
            systemctl --user set-environment FROM_MANAGER=yes
            appkinetics app register --bundle-id a.good --provides a.good -- sh -c 'echo "[\\"$0\\", \\"$FROM_MANAGER\\", \\"$(tail -n 1 /proc/self/cgroup)\\"]"' '$HOME %h'
            appkinetics app register --bundle-id a.bad --provides a.bad --exec broken
            for app in a.good a.bad; do appkinetics access-key issue $app --user u@example.com | appkinetics activate --as $app --user u@example.com; done
            appkinetics call --as a.good a.good any
            for attempt in 1 2; do ! appkinetics call --as a.good a.bad any 2>&1; done
            appkinetics app logs a.bad
            appkinetics app add --yes --bundle-id a.da-sh --provides a.dash -- cat
            appkinetics app start a.da-sh
            kill %1; wait
            systemctl --user list-units --all --no-legend --plain 'app-appkinetics-*'
            """
        let output = try underSystemd(script)
        XCTAssertNotNil(
            output.firstMatch(of: /\["\$HOME %h","yes",".*\/app-appkinetics-a.good@\w+\.service"\]/), output)
        XCTAssertEqual(
            output.matches(of: /exited with status 3.*appkinetics app logs a.bad/).count, 2, output)
        XCTAssertEqual(output.matches(of: /\] out of luck\n.*exited with status 3/).count, 2, output)
        XCTAssertEqual(
            output.matches(of: /\napp-appkinetics-(\S+)@\w+.service +loaded (\w+)/).map { "\($0.1) \($0.2)" },
            ["a.da\\x2dsh active", "a.good active", "org.appkinetics.agent active"])
    }

    func testAnotherUserIsRefusedInBothDirections() throws {
        let asNobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        try world.shell("chown 65534 .")
        try world.startBroker(wrapper: asNobody)
        // Root passes the folder's mode, so only the check of credentials stands in the way.
        try expectRefusal("status", is: "notAllowed", saying: "user 65534")
        XCTAssertNotNil(try LineReader(UnixSocket.connect(to: world.home.adminSocket)).read(upTo: "is user 0"))
        XCTAssertEqual(try world.start(asNobody + ["appkinetics", "status"]).finish().code, 0)
    }
}

/// These need root, so they are for classes with AsRoot in their name.
extension ProductTestCase {
    /// Runs `script` as root with mounts of its own, beside an unprivileged broker that has the app a.b.
    /// `$user` runs a command as that broker's user.
    func withOwnMounts(before preparation: String, _ script: String) throws {
        let whole = """
            \(preparation)
            mkfifo ready; chown -R -h 65534 ready askpass* home 2>/dev/null || true; chown 65534 .
            user='setpriv --reuid=65534 --regid=65534 --clear-groups'
            start_broker() { $user appkineticsd >ready & read line <ready; }
            start_broker
            $user appkinetics app register --bundle-id a.b --provides a.b -- cat
            $user appkinetics access-key issue a.b --user a@b | $user appkinetics activate --as a.b --user a@b
            \(script)
            """
        _ = try World.succeeded(world.start(["unshare", "--mount", "bash", "-euc", whole]).finish(), ["unshare"])
    }

    /// Runs a script in the home folder of a temporary user who has a systemd user manager.
    func underSystemd(_ script: String) throws -> String {
        let tool = Checkout.root + "/scripts/with-user-systemd"
        let path = "\(World.program("")):/usr/sbin:/usr/bin:/sbin:/bin"
        return try World.succeeded(
            world.start([tool, "bash", "-euc", "cd; " + script], variables: ["PATH": path]).finish(), ["systemd"]
        ).output
    }
}
