import Glibc
import KineticsContainer
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// What can be wrong with the data folder and its disk. Most of it can be seen without a broker.
struct StorageChecks {
    private typealias Trouble = Finding.Trouble

    /// Less than this will not last through a few saves.
    private static let leastFreeBytes: Int = 1 << 20
    private static let mostStraysNamed: Int = 10

    let invocation: Invocation
    /// The command that starts the broker.
    let startCommand: String

    func all() async throws -> [Finding] {
        var home = try invocation.home
        var troubles: [Trouble] = []
        do {
            let found = try await invocation.homeWithOrWithoutBroker()
            home = found.home
            troubles += try disks(of: home) + otherHome(beside: home) + unfinishedWork(in: home)
            troubles += try await contents(of: home, hasBroker: found.brokerFailure == nil)
        } catch let error as AppKineticsError where error.code != .cancelled {
            troubles.append(
                .problem(error.message.fields(separatedBy: "\n")[0], fix: "ls -ld \(home.data.shellWord)/*"))
        }
        return Finding.all("storage", troubles, otherwise: "The data in \(home.data.quoted) is in order.")
    }

    private func disks(of home: Home) throws -> [Trouble] {
        let files = (try? home.containerNames())?.map { home.container(of: $0) + "/files" } ?? []
        var seen: Set<dev_t> = []
        var troubles: [Trouble] = []
        for path in [home.data, home.containers, home.run + "/private"] + files {
            var disk = statvfs()
            guard let status = try? Files.status(path), statvfs(try path.cString(), &disk) == 0 else { continue }
            if status.raw.st_mode & 0o700 != 0o700 {
                troubles.append(
                    .problem("Its owner cannot use \(path.quoted).", fix: "chmod -R u+rwX \(path.shellWord)/"))
            }
            guard seen.insert(status.raw.st_dev).inserted else { continue }
            if disk.f_flag & UInt(ST_RDONLY) != 0 {
                let message =
                    "The disk of \(path.quoted) is read-only, so nothing can be saved. A backup to another still works."
                troubles.append(
                    .problem(message, fix: "sudo mount -o remount,rw \"$(findmnt -no TARGET -T \(path.shellWord))\""))
            } else if disk.f_blocks > 0,
                Int(disk.f_bavail) * Int(disk.f_frsize) < Self.leastFreeBytes
                    || (disk.f_files > 0 && disk.f_favail == 0)
            {
                troubles.append(
                    .problem("The disk of \(path.quoted) is full. Free some space.", fix: "df -h \(path.shellWord)"))
            }
        }
        return troubles
    }

    /// A broker that is started by hand takes its folder from the shell, and one under systemd from the manager.
    private func otherHome(beside served: Home) throws -> [Trouble] {
        let own = try invocation.home
        guard let other = try Files.status(own.registry),
            try Files.status(served.registry)?.isSameFile(as: other) != true
        else { return [] }
        let message =
            "The broker uses \(served.data.quoted), but this shell's XDG_DATA_HOME names another home, in \(own.data.quoted). To keep the broker's, unset the variable. To use the other:"
        let fix =
            "systemctl --user set-environment XDG_DATA_HOME=\(Path.parent(of: own.data).shellWord) && systemctl --user restart appkinetics.service"
        return [.warning(message, fix: fix)]
    }

    private func unfinishedWork(in home: Home) throws -> [Trouble] {
        if let holder = try HomeLock.holder(of: home) {
            return [
                .warning(
                    "\(holder) Others like it have to wait. If it is stuck or stopped, end it.",
                    fix: "kill \(holder.pid); kill -CONT \(holder.pid)")
            ]
        }
        guard try Restoration(home: home).isPending else { return [] }
        let restart = home.root == nil ? "systemctl --user restart appkinetics.service" : startCommand
        return [.problem("A restore was interrupted. The broker finishes it when it is started again.", fix: restart)]
    }

    private func contents(of home: Home, hasBroker: Bool) async throws -> [Trouble] {
        guard hasBroker else { return try await contentsWithoutBroker(of: home) }
        let status = try await invocation.ask(FetchStatus())
        if let work = status.unfinishedWork { return [.problem(work.cause, fix: work.fix)] }
        let apps = try await invocation.ask(ListApps())
        let activated = apps.filter { $0.user != nil && !status.development }.map(\.registration.bundleID)
        let trusted = apps.map(\.registration).filter { !$0.isConfined }.map(\.bundleID)
        let sandboxed = apps.map(\.registration).filter { $0.sandbox != nil }.map(\.bundleID)
        let survey = HomeSurvey(
            home: home, activatedApps: Set(activated), trustedApps: Set(trusted), sandboxedApps: Set(sandboxed))
        let registered = Set(apps.map(\.registration.bundleID))
        let kept: [Trouble] = ((try? home.containerNames()) ?? []).filter { !registered.contains($0) }.map {
            .warning(
                "\($0) is not registered, but its data is kept. Register and activate it to get that back.",
                fix: "appkinetics app register --bundle-id \($0)")
        }
        return try troubles(in: home, survey) + kept
    }

    private func troubles(in home: Home, _ survey: HomeSurvey) throws -> [Trouble] {
        let gaps = try survey.gaps()
        guard gaps.isEmpty else { return gaps.map { .problem($0.cause, fix: $0.fix) } }
        var troubles: [Trouble] = try survey.strays().prefix(Self.mostStraysNamed).map {
            .warning(
                "\($0.quoted) is not one of the app's files. A sync tool may have put it there.",
                fix: "mv \($0.shellWord) ~/")
        }
        if (try? Keyring.read(from: home.keyrings[0]))?.offeredRecovery != nil {
            let message =
                "Making a recovery code was interrupted. Any earlier code still works, as does one that it showed."
            troubles.append(.warning(message, fix: "appkinetics recovery-code create"))
        }
        return troubles
    }

    private func contentsWithoutBroker(of home: Home) async throws -> [Trouble] {
        guard try !Restoration(home: home).isPending else { return [] }
        guard try Files.isPresent(home.registry) else {
            return try troubles(in: home, HomeSurvey(home: home, activatedApps: [], trustedApps: []))
        }
        let registry: RegistryCopy
        do {
            registry = try await invocation.copyRegistry(of: home)
        } catch let error as AppKineticsError where [.damaged, .invalidParams].contains(error.code) {
            let message =
                "The registry \(home.registry.quoted) is damaged, so the broker cannot start. Move it aside. Then register and activate the apps again, and they keep their data; or reset the home and restore a backup."
            let fix = "mv \(home.registry.shellWord)* \"$(mktemp -d -p \(home.data.shellWord) damaged-XXXX)\""
            return [.problem(message, fix: fix)]
        }
        guard !registry.hasUnfinishedWork else {
            return [
                .problem("A reset or wipe was interrupted. The broker finishes it when it starts.", fix: startCommand)
            ]
        }
        return try troubles(in: home, registry.survey(of: home))
    }
}
