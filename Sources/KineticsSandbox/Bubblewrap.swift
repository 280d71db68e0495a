import Glibc
import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Puts one app's commands into sandboxes. Nothing here runs a command without one.
package struct Bubblewrap: Sendable {
    /// One command's sandbox.
    package struct Enclosure: Sendable {
        fileprivate let bubblewrap: Bubblewrap
        fileprivate let program: String
        /// bubblewrap writes an exit code here only if the program has been started.
        fileprivate let report: Descriptor

        /// Throws, with the cause, where the command has ended without its program ever having run.
        package func checkHasRun(after status: ExitStatus, on loop: EventLoop) async throws {
            guard status == .exited(1) else { return }
            lseek(report.number, 0, SEEK_SET)
            guard try report.readToEnd(limit: 1 << 16).firstRange(of: "exit-code".utf8) == nil else { return }
            try await bubblewrap.checkWorks(on: loop)
            throw AppKineticsError(
                .launchFailed,
                Script.fault(at: program)
                    ?? "\(program.quoted) cannot be started in its sandbox. If its interpreter or its loader lies outside the system's folders, add: --allow read=FOLDER"
            )
        }
    }

    package static let installation: String = "sudo apt-get install bubblewrap"

    private static let isolation: [String] = [
        "--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--new-session",
        "--die-with-parent",
    ]

    package var layout: Layout
    /// With the data folder that its broker uses.
    package let home: Home
    private let path: String
    private let view: SandboxView
    private let filter: [UInt8]
    private let parent: ParentThread

    /// It reads the disk, and starts a thread that stays.
    package init(showing view: SandboxView, in home: Home) throws {
        path = try Self.locate()
        self.view = view
        self.home = home
        layout = Layout(showing: view)
        filter = try CallFilter.compile()
        parent = try ParentThread()
        if view.allowances.contains(.network) { try AbstractSockets.shutOut(from: parent) }
    }

    package static func locate() throws -> String {
        // A relative folder on PATH may be one that an app can write.
        let folders = (Environment["PATH"] ?? "/usr/bin").fields(separatedBy: ":").filter(Path.isAbsolute)
        guard let path = folders.map({ $0 + "/bwrap" }).first(where: Files.isExecutable) else {
            throw AppKineticsError(
                .launchFailed, "A sandbox needs bubblewrap, and no bwrap is on PATH.\nInstall it with: \(installation)")
        }
        return path
    }

    /// Makes `command` run its program in a sandbox. Each of `passing` is one more option of bubblewrap's, with its descriptor.
    package func enclose(
        _ command: inout Command, writing folder: String? = nil, passing: [(option: String, file: Descriptor)] = []
    ) throws -> Enclosure {
        let enclosure = Enclosure(bubblewrap: self, program: command.words[0], report: try .inMemory())
        var layout = layout
        if let folder { layout.add(folder, as: Layout.Mount.writable) }
        var options = Options()
        options.add(Self.isolation + (view.allowances.contains(.network) ? ["--share-net"] : []))
        try layout.write(to: &options)
        options.add(["--chdir", workingFolder(for: command)])
        options.add(Variables.options(for: view.allowances, from: command.environment))
        options.add("--seccomp", passing: try .inMemory(filter))
        options.add("--json-status-fd", passing: enclosure.report)
        for (option, file) in passing { options.add(option, passing: file) }
        try options.wrap(&command, in: path)
        command.environment = Variables.common(from: command.environment, for: home, allowing: view.allowances)
        command.folder = "/"
        command.parent = parent
        command.grouping = .tiedGroup
        command.wrapping = .group
        return enclosure
    }

    /// Throws, with the cause and the fix, unless this sandbox can be made.
    package func checkWorks(on loop: EventLoop) async throws {
        var command = Command(["/bin/true"])
        _ = try enclose(&command)
        let outcome = try await command.run(on: loop, outputLimit: 4096)
        guard outcome.status != .exited(0) else { return }
        let cause = outcome.errors.firstLine ?? "bwrap \(outcome.status)."
        throw AppKineticsError(
            .launchFailed, "The sandbox could not be made. \(cause.printable)\n\(Self.advice(on: outcome.errors))")
    }

    /// The command's own folder where the sandbox shows that, and else its private home.
    private func workingFolder(for command: Command) -> String {
        guard let folder = try? Path.resolved(command.folder ?? ".") else { return "/tmp" }
        let holdsProgram = view.codePlace.map { Path.isWithin($0, folder) } == true
        return view.shows(folder) || holdsProgram ? folder : "/tmp"
    }

    private static func advice(on errors: String) -> String {
        func setting(_ name: String) -> String? {
            (try? Files.read("/proc/sys/" + name, limit: 64)).map { String(decoding: $0, as: UTF8.self).trimmed }
        }
        if errors.contains("Unknown option") {
            return "It needs bubblewrap 0.10 or later, or that of Debian 12 with its updates: \(installation)"
        }
        if setting("kernel/unprivileged_userns_clone") == "0" {
            return "Allow user namespaces with: sudo sysctl kernel.unprivileged_userns_clone=1"
        }
        if setting("user/max_user_namespaces") == "0" {
            return "Allow user namespaces with: sudo sysctl user.max_user_namespaces=15000"
        }
        if setting("kernel/apparmor_restrict_unprivileged_userns") == "1" {
            return
                "AppArmor keeps bwrap from user namespaces. Load the profile bwrap-userns-restrict, of the package apparmor-profiles."
        }
        return
            "It needs unprivileged user namespaces, which a container or a hardened kernel may forbid. Try: bwrap --unshare-all --ro-bind / / --proc /proc true"
    }
}
