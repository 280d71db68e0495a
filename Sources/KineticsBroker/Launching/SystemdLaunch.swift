import Glibc
import KineticsModel
import KineticsSystem

/// Starts each app in a transient unit of its own, where it has the user manager's environment, none of the broker's
/// hardening, and a life apart from the broker's.
///
/// It does without `systemd-run --wait`, which needs a session bus that servers often lack.
struct SystemdLaunch: LaunchMethod {
    private struct Unit: RealProcess {
        let name: String
        let plan: LaunchPlan
        let words: [String]
        let runner: String
        let controller: String
        let loop: EventLoop

        var outputHint: String { plan.outputHint(or: "See its output with: journalctl --user-unit \(name.shellWord)") }

        func terminate() { Task(executorPreference: loop) { try? await control("kill", "--signal=KILL") } }

        /// Starts the unit too, since systemd's refusal of it is one of the ways in which it can end.
        func waitForExit() async throws -> String {
            let options = [
                "--user", "--quiet", "--slice=app.slice", "--unit=\(name)",
                "--description=AppKinetics app \(plan.bundleID)",
                "--working-directory=\(plan.folder)", "--property=KillMode=process",
                "--property=SyslogIdentifier=\(plan.bundleID)",
            ]
            // systemd would expand "$" in the arguments, but not in the program's path.
            let escaped =
                words.prefix(1)
                + words.dropFirst().map { $0.fields(separatedBy: "$", keepingEmpty: true).joined(separator: "$$") }
            let started = try await Command(
                [runner] + options + plan.variables.map { "--setenv=\($0.key)=\($0.value)" } + ["--"] + escaped
            ).run(on: loop, outputLimit: 4096)
            guard started.status == .exited(0) else { return "was refused by systemd (\(started.errors.quoted))" }
            while true {
                let report = try await control("show", "--property=MainPID,ExecMainCode,ExecMainStatus")
                func property(_ name: String) -> Int32 {
                    report.first { $0.hasPrefix(name + "=") }.flatMap { Int32($0.dropFirst(name.count + 1)) } ?? 0
                }
                guard property("MainPID") != 0 else {
                    // A unit that succeeded is gone by now, and shows zeros. One that failed stays until it is reset.
                    _ = try? await control("reset-failed")
                    let status = property("ExecMainStatus")
                    return (property("ExecMainCode") > CLD_EXITED ? ExitStatus.killed(signal: status) : .exited(status))
                        .description
                }
                try await ProcessID(pid: property("MainPID"))?.exit(on: loop)
            }
        }

        @discardableResult
        private func control(_ words: String...) async throws -> [String] {
            let outcome = try await Command([controller, "--user"] + words + [name]).run(on: loop, outputLimit: 4096)
            return String(decoding: outcome.output ?? [], as: UTF8.self).fields(separatedBy: "\n")
        }
    }

    private let loop: EventLoop
    private let runner: String
    private let controller: String

    /// Nil where no user manager runs, or where this is a private broker that a shell started and will clean up after.
    init?(home: Home, loop: EventLoop) {
        let isUnit = Environment["SYSTEMD_EXEC_PID"] == String(getpid())
        guard home.root == nil || isUnit, let runtime = Environment["XDG_RUNTIME_DIR"],
            Files.exists(runtime + "/systemd/private"),
            let runner = Path.program(named: "systemd-run"), let controller = Path.program(named: "systemctl")
        else { return nil }
        self.loop = loop
        self.runner = runner
        self.controller = controller
    }

    func launch(_ plan: LaunchPlan) throws -> any RealProcess {
        // Desktops expect app-LAUNCHER-ID@RANDOM.service, in which a dash of the ID is escaped.
        let id = plan.bundleID.fields(separatedBy: "-", keepingEmpty: true).joined(separator: "\\x2d")
        // A failed unit keeps its name, so each attempt has a new one.
        let name = "app-appkinetics-\(id.prefix(200))@\(randomBytes(4).hex).service"
        let words = try plan.wordsThroughCommandLine()
        return Unit(name: name, plan: plan, words: words, runner: runner, controller: controller, loop: loop)
    }
}
