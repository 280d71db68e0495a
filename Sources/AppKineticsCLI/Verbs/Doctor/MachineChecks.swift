import Glibc
import KineticsModel
import KineticsSystem

/// What can be checked without a broker.
struct MachineChecks {
    private typealias Trouble = Finding.Trouble

    let home: Home
    let loop: EventLoop

    var startCommand: String {
        home.root.map { "APPKINETICS_HOME=\($0.shellWord) appkineticsd" }
            ?? "systemctl --user enable --now appkinetics.socket"
    }

    private var user: String { getpwuid(geteuid())?.pointee.pw_name.map { String(native: $0) } ?? String(geteuid()) }

    private var restartCommand: String {
        home.root == nil ? "systemctl --user restart appkinetics.socket appkinetics.service" : startCommand
    }

    /// What to do about a broker that did not answer, or that answered with this error.
    func brokerFailure(_ error: AppKineticsError) -> Finding {
        let lines = error.message.fields(separatedBy: "\n")
        var fix = startCommand
        if (try? UnixSocket.connect(to: home.adminSocket)) != nil {
            // Something listens, so starting it would change nothing. Its own advice follows its first line.
            fix = lines.count > 1 ? lines.dropFirst().joined(separator: " ") : restartCommand
        }
        return Finding(check: "sockets", level: .problem, message: lines.first ?? "", fix: fix)
    }

    /// The admin socket has answered by now, so this is about the other.
    func sockets() -> [Finding] {
        let isReachable = (try? UnixSocket.connect(to: home.appSocket)) != nil
        return Finding.all(
            "sockets",
            isReachable ? [] : [.problem("Nothing listens at \(home.appSocket.quoted).", fix: restartCommand)],
            otherwise: "The broker answers on both sockets.")
    }

    func permissions() -> [Finding] {
        let paths = [
            home.run, Path.parent(of: home.appSocket), Path.parent(of: home.adminSocket), home.appSocket,
            home.adminSocket, home.data, home.containers,
        ]
        let containers = ((try? Files.list(home.containers)) ?? []).map(home.container)
        let troubles: [Trouble] = (paths + containers).compactMap { path in
            guard let status = (try? Files.status(path))?.raw else { return nil }
            if status.st_uid != geteuid() {
                return .problem(
                    "\(path.quoted) belongs to another user.", fix: "sudo chown -R \(user.shellWord) \(path.shellWord)")
            }
            return status.st_mode & 0o077 == 0
                ? nil : .problem("\(path.quoted) is open to other users.", fix: "chmod go-rwx \(path.shellWord)")
        }
        return Finding.all("permissions", troubles, otherwise: "Sockets and data are closed to other users.")
    }

    func units() async -> [Finding] {
        guard home.root == nil else {
            return Finding.all("units", [], otherwise: "This is a private home, which needs none.")
        }
        guard let control = Path.program(named: "systemctl"), await succeeds([control, "--user", "show-environment"])
        else {
            return Finding.all(
                "units",
                [.warning("No systemd user manager runs, so nothing starts the broker for you.", fix: "appkineticsd")],
                otherwise: "")
        }
        var troubles: [Trouble] = []
        if await !succeeds([control, "--user", "cat", "appkinetics.socket"]) {
            troubles.append(.warning("The units are not installed.", fix: "make install && \(startCommand)"))
        } else if await !succeeds([control, "--user", "is-enabled", "appkinetics.socket"]) {
            troubles.append(.warning("appkinetics.socket does not start with your session.", fix: startCommand))
        }
        if await succeeds([control, "--user", "is-failed", "appkinetics.service"]) {
            troubles.append(
                .problem("appkinetics.service has failed.", fix: "journalctl --user-unit appkinetics.service"))
        }
        return Finding.all("units", troubles, otherwise: "appkinetics.socket is enabled.") + lingering()
    }

    private func lingering() -> [Finding] {
        var troubles: [Trouble] = []
        if !Files.exists("/var/lib/systemd/linger/\(user)") {
            let message = "The broker stops when you log out, so cron jobs cannot reach it then."
            troubles.append(.warning(message, fix: "loginctl enable-linger \(user.shellWord)"))
        }
        return Finding.all("lingering", troubles, otherwise: "The broker runs while you are logged out.")
    }

    func prompts() async -> [Finding] {
        var troubles: [Trouble] = []
        if let askpass = Environment["APPKINETICS_ASKPASS"], Path.program(named: askpass) == nil {
            troubles.append(
                .problem(
                    "APPKINETICS_ASKPASS names \(askpass.quoted), which cannot be run.",
                    fix: "unset APPKINETICS_ASKPASS"))
        }
        let hasDisplay = Environment.hasDisplay()
        if hasDisplay, let lack = await pinentryLack() {
            let fix =
                Environment["APPKINETICS_PINENTRY"] == nil
                ? "sudo apt-get install pinentry-gnome3" : "unset APPKINETICS_PINENTRY"
            troubles.append(.warning("\(lack), so apps without a terminal wait for appkinetics unlock.", fix: fix))
        }
        return Finding.all(
            "prompts", troubles,
            otherwise: hasDisplay
                ? "The password can be asked for on the display."
                : "With no display, commands ask on their terminal or wait for appkinetics unlock.")
    }

    /// The start of a sentence that says why pinentry cannot appear on the display. Nil where it can.
    private func pinentryLack() async -> String? {
        guard let program = Path.program(named: Environment["APPKINETICS_PINENTRY"] ?? "pinentry") else {
            return "There is no pinentry"
        }
        let outcome = try? await loop.withTimeout(.seconds(5)) { [loop] in
            var command = Command([program])
            command.input = try .inMemory(Array("GETINFO flavor\n".utf8))
            return try await command.run(on: loop, outputLimit: 4096)
        }
        let lines = String(decoding: outcome?.output ?? [], as: UTF8.self).fields(separatedBy: "\n")
        guard lines.first?.hasPrefix("OK") == true else { return "The pinentry \(program.quoted) does not answer" }
        // A graphical one that cannot reach its display falls back to text, and answers as in "gnome3:curses".
        let needsTerminal = lines.contains { $0 == "D tty" || $0 == "D curses" || $0.hasSuffix(":curses") }
        return needsTerminal ? "The pinentry \(program.quoted) cannot use the display" : nil
    }

    private func succeeds(_ words: [String]) async -> Bool {
        (try? await Command(words).run(on: loop, outputLimit: 1 << 20).status) == .exited(0)
    }
}
