import AppKinetics
import KineticsSystem
import XCTest

/// Operations on the whole home exclude each other, and report only what they did.
final class WholeHomeTests: PasswordTestCase {
    func testResetWaitsForABackupAndTheBackupIsWhole() throws {
        let (backup, stepper) = try startHeldBackup()
        let reset = try world.start(["sh", "-c", "exec appkinetics reset --yes 2>&1"])
        assertContains(try reset.readLine(), "A backup is running, in process \(backup.pid)")
        assertContains(try world.attempt(["doctor"]).output, "kill \(backup.pid)")
        try stepper.release()
        XCTAssertEqual([try backup.finish().code, try reset.finish().code], [0, 0])
        try world.cli("restore", "copy")
        try assertNoteOpens()
    }

    func testWipeAfterAKilledBackupLeavesNoKeyAndNoFiles() throws {
        let secrets = try world.files(under: world.home.container(of: consumer)).map(world.read)
        let (backup, stepper) = try startHeldBackup()
        try backup.finish(after: SIGKILL)
        try stepper.release()
        // Release 0.1.0 left this.
        try world.shell(
            "mkdir -p home/data/backup-work; ln home/data/containers/\(consumer)/key home/data/backup-work/7")
        try world.cli("app", "wipe", consumer, "--yes")
        for path in try world.files(under: world.home.data) {
            XCTAssertFalse(try secrets.contains(world.read(path)), path)
        }
    }

    func testPromptLeftOpenAcrossResetAndRestoreChangesNothing() throws {
        try world.cli("backup", "first")
        try world.cli("reset", "--yes")
        try world.activate(consumer)
        let passwd = try startPasswdAtItsLastPrompt()
        try world.cli("reset", "--yes")
        try world.cli("restore", "first")
        let restored = try world.read("home/data/keyring")
        try finish(passwd)
        XCTAssertEqual(try world.read("home/data/keyring"), restored)
        try assertNoteOpens()
    }

    func testPromptLeftOpenWhileTheKeyringIsSwappedByHandChangesNothing() throws {
        try world.shell("cp home/data/keyring first")
        try world.cli("reset", "--yes")
        try world.activate(consumer)
        let passwd = try startPasswdAtItsLastPrompt()
        try world.shell("cp first home/data/keyring; cp first home/data/keyring.copy")
        try finish(passwd)
        XCTAssertEqual(try world.read("home/data/keyring"), try world.read("first"))
    }

    func testRestoreThatIsKilledAfterItsCheckIsUndone() throws {
        try world.cli("backup", "copy")
        try world.cli("reset", "--yes")
        let (restore, stepper) = try world.startStepping(["restore", "copy"])
        let isChecked = try stepper.advance(until: restore) { call in
            call.name.hasPrefix("send")
                && ["backup-work/keyring.copy", "restoring"].contains { Files.exists("\(world.home.data)/\($0)") }
        }
        XCTAssertTrue(isChecked)
        try restore.finish(after: SIGKILL)
        try stepper.release()
        try world.activate(consumer)
        try world.cli("files", "--as", consumer, "put", "-", "note", input: "later")
        try world.restartBroker()
        XCTAssertEqual(try world.cli("files", "--as", consumer, "get", "note").output, "later")
        XCTAssertFalse(Files.exists(world.home.data + "/backup-work"))
    }

    func testRestoreThatAnEarlierReleaseLeftPendingGivesWayToNewerData() throws {
        try world.shell("cd home/data; mkdir restoring; cp -a containers keyring keyring.copy restoring")
        assertContains(try world.attempt(["doctor"]).output, "A restore was interrupted")
        try world.restartBroker()
        try assertNoteOpens()
        try world.shell("test -f home/data/set-aside-*/containers/\(consumer)/key; appkinetics doctor")
    }

    func testBackupOfAHomeThatIsNotWholeReplacesNoGoodOne() throws {
        try world.cli("backup", "copy")
        let good = try world.read("copy")
        let container = "home/data/containers/" + consumer
        let losses = [
            "home/data/keyring home/data/keyring.copy": "keyring", container + "/key": "its key is missing",
            container: "has no container",
        ]
        for (paths, cause) in losses {
            try world.shell("mkdir away; mv \(paths) away")
            try expectRefusal("backup", "copy", is: "damaged", saying: cause)
            let doctor = try world.attempt(["doctor"])
            XCTAssertEqual(doctor.code, 1)
            assertContains(doctor.output, cause)
            try world.shell("for path in \(paths); do mv away/${path##*/} $path; done; rmdir away")
        }
        try world.cli("reset", "--yes")
        try expectRefusal("backup", "copy", is: "fileExists", saying: "This home is empty")
        XCTAssertEqual(try world.read("copy"), good)
        for _ in 0..<2 { try world.cli("backup", "empty") }
    }

    func testDoctorsWayOutOfALostKeyDestroysNothing() throws {
        try world.shell("mv home/data/containers/\(consumer)/key .")
        let findings = try XCTUnwrap(world.attempt(["doctor", "--json"]).json["findings"]?.array)
        try world.shell(XCTUnwrap(findings.first { $0["check"] == "storage" }?["fix"]?.string))
        try world.shell(
            "appkinetics doctor; mv home/data/set-aside-*/* home/data/containers; mv key home/data/containers/*")
        assertContains(try world.cli("doctor").output, "appkinetics app register --bundle-id \(consumer)")
        try world.addApp(consumer)
        try assertNoteOpens()
    }

    func testWithoutABrokerBackupWorksAndDoctorFindsADamagedRegistry() throws {
        try world.stopBroker(SIGKILL)
        try world.cli("backup", "copy")
        try world.shell("rm home/data/registry.db-wal; head -c 9000 /dev/urandom >home/data/registry.db")
        let findings = try XCTUnwrap(world.attempt(["doctor", "--json"]).json["findings"]?.array)
        let storage = try XCTUnwrap(findings.first { $0["check"] == "storage" })
        assertContains(storage["message"]?.string ?? "", "is damaged")
        try world.shell(XCTUnwrap(storage["fix"]?.string))
        try world.startBroker(development: false)
        try world.cli("reset", "--yes")
        try world.cli("restore", "copy")
        try assertNoteOpens()
    }

    func testResetThatCannotFinishIsNamedByDoctorAndTakenUpAgain() throws {
        try XCTSkipIf(geteuid() == 0, "Root can move any folder.")
        try world.shell("chmod 500 home/data/containers")
        try expectRefusal("reset", "--yes", is: "permissionDenied", saying: "finish it with: appkinetics reset")
        assertContains(try world.attempt(["doctor"]).output, "The reset is not finished")
        try world.shell("chmod 700 home/data/containers")
        let folder = try XCTUnwrap(world.cli("reset", "--yes", "--json").json["setAside"]?.string)
        XCTAssertEqual(try Files.list(folder), ["containers", "keyring", "keyring.copy"])
        XCTAssertEqual(try Files.list(folder + "/containers"), [consumer])
        try world.activate(consumer)
        assertContains(try world.cli("app", "wipe", consumer, "--yes").errors, "still in \"\(folder)/containers")
    }

    /// Holds a backup once it has begun to write.
    private func startHeldBackup() throws -> (process: RunningProcess, stepper: Stepper) {
        let (backup, stepper) = try world.startStepping(["backup", "copy"])
        let isWriting = try stepper.advance(until: backup) { call in
            guard call.name == "write", let contents = try? Files.read(call.file, limit: 1 << 20) else { return false }
            return contents.starts(with: "AKBK".utf8) && contents.contains("identity".utf8)
        }
        XCTAssertTrue(isWriting)
        return (backup, stepper)
    }

    private func startPasswdAtItsLastPrompt() throws -> RunningProcess {
        try world.shell("mkfifo asked answer")
        let askpass = try world.script(
            "slow",
            "case $1 in Choose*) echo >asked; head -n 1 <>answer >&1 ;; *) echo \(World.password.shellWord) ;; esac")
        let passwd = try world.start(["appkinetics", "passwd"], variables: ["APPKINETICS_ASKPASS": askpass])
        try world.shell("cat asked")
        return passwd
    }

    private func finish(_ passwd: RunningProcess) throws {
        let answer = try Files.open(world.folder + "/answer", O_RDWR)
        try answer.write("a password of the other home\n")
        let ending = try withExtendedLifetime(answer) { try passwd.finish() }
        XCTAssertEqual(ending.code, 1)
        assertContains(ending.errors, "nothing was done")
    }
}
