import KineticsProtocol
import KineticsSystem

/// Opens each app that was added with `--background` once after the password has been typed, if it has no key for
/// Background Authorize. That key is lost at every reboot, and only an open app can make the next.
final class BackgroundPrimer {
    private let configuration: Broker.Configuration
    private let registry: Registry
    private let keys: BackgroundKeys
    private let delegation: Delegation
    private let audit: any Auditing
    private let loop: EventLoop
    private var isPriming: Bool = false

    init(
        configuration: Broker.Configuration, registry: Registry, keys: BackgroundKeys, delegation: Delegation,
        audit: any Auditing, on loop: EventLoop
    ) {
        self.configuration = configuration
        self.registry = registry
        self.keys = keys
        self.delegation = delegation
        self.audit = audit
        self.loop = loop
        delegation.changes.subscribe(self) { primer, _ in primer.primeIfNeeded() }
    }

    private func primeIfNeeded() {
        guard !isPriming, !delegation.isLocked, let commandLine = configuration.commandLine else { return }
        let apps = registry.apps.all.filter {
            $0.registration.worksInBackground == true && keys.isWanted(for: $0) && !keys.hasKey(for: $0)
        }
        guard !apps.isEmpty else { return }
        isPriming = true
        var environment = LaunchEnvironment.cleared
        environment["APPKINETICS_HOME"] = configuration.home.root
        loop.spawn { [self, environment] in
            for app in apps {
                // With no input, it opens the app and ends.
                let command = Command(
                    [commandLine, "connect", "--background", "--as", app.bundleID], environment: environment)
                await open(app.bundleID, by: command)
            }
            isPriming = false
        }
    }

    private func open(_ bundleID: String, by command: Command) async {
        do {
            // The program's disk may hang, so it is started on a worker.
            let status = try await Workers.run { _ in try command.start() }.wait(on: loop)
            if status != .exited(0) { audit.note("The command that readies \(bundleID) for the background \(status).") }
        } catch {
            audit.note("\(bundleID) could not be readied for the background: \(error)")
        }
    }
}
