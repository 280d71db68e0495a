import CLinux
import Glibc
import KineticsBroker
import KineticsModel
import KineticsProtocol
import KineticsSystem

@main
enum Daemon {
    private static let usage: String = """
        Usage: appkineticsd [--dev] [--exit-with-parent]

        Runs the AppKinetics broker in the foreground, and prints "ready" once it listens.
        It serves the home in APPKINETICS_HOME, or else the user's own.

          --dev               Apps activate themselves and need no password. Refused on a real home.
          --exit-with-parent  Stop when the process that started the broker ends.
          --version           Print the version.

        """
    private static let flags: [String] = ["--dev", "--exit-with-parent", "--version", "--help", "-h"]

    static func main() {
        // A closed log or a file size limit must give an error, not end the broker.
        signal(SIGPIPE, SIG_IGN)
        signal(SIGXFSZ, SIG_IGN)
        Descriptor.occupyStandardStreams()
        let arguments = Environment.arguments
        if let stray = arguments.first(where: { !flags.contains($0) }) {
            let hint = stray.nearest(among: flags).map { "Did you mean \($0)?" } ?? "See: appkineticsd --help"
            fail("\(stray.quoted) is not an option. \(hint)", status: 2)
        }
        if arguments.contains("--help") || arguments.contains("-h") { return print(usage, terminator: "") }
        if arguments.contains("--version") { return print("appkineticsd \(Product.version)") }
        do {
            let parent = arguments.contains("--exit-with-parent") ? try followParent() : nil
            try serve(isDevelopment: arguments.contains("--dev"), until: parent)
        } catch {
            fail("\(error)", status: 1)
        }
    }

    /// A descriptor that becomes readable when the parent process ends.
    ///
    /// The kernel's own signal comes when the parent's thread ends, so it is used only for a parent in another PID
    /// namespace, which has no number here.
    private static func followParent() throws -> Descriptor? {
        let parent = getppid()
        guard parent != 0 else {
            ak_set_parent_death_signal(SIGTERM)
            return nil
        }
        guard let handle = try ignoring(ESRCH, body: { try ProcessID.handle(for: parent) }), getppid() == parent else {
            exit(0)
        }
        return handle
    }

    private static func serve(isDevelopment: Bool, until parent: Descriptor?) throws {
        if !isDevelopment { ak_set_dumpable(false) }
        var configuration = Broker.Configuration(home: try Home.locate())
        configuration.isDevelopment = isDevelopment
        configuration.commandLine = Path.sibling(named: "appkinetics")
        configuration.dropInFolders = UserFolders.dropIns
        configuration.descriptorLimitForApps = DescriptorLimit.current
        configuration.log = { try? Descriptor.standardError.write($0 + "\n") }
        configuration.inheritedListeners = try ServiceManager.takeListeners()
        DescriptorLimit.current = 1 << 16

        let loop = try EventLoop()
        let signals = try loop.withLock { try Watch.signals([SIGTERM, SIGINT, SIGHUP], on: loop) { _ in loop.stop() } }
        let parentWatch = try loop.withLock {
            try parent.map { try Watch($0, for: .readable, on: loop) { _ in loop.stop() } }
        }
        let supervisor = Guarded<Supervisor?>(nil)
        let hasServed = Guarded(false)
        configuration.onServing = {
            guard !hasServed.value else { return }
            hasServed.withLock { $0 = true }
            try? Descriptor.standardOutput.write("ready\n")
        }
        configuration.reload = {
            loop.post {
                do { try supervisor.value?.start() } catch { fail("\(error)", status: 1) }
            }
        }
        supervisor.withLock { $0 = Supervisor(configuration, on: loop) }
        try supervisor.value?.start()
        // The loop itself reports, so that a stuck loop is a silent one.
        var watchdog: Alarm?
        if let interval = ServiceManager.watchdogInterval {
            watchdog = Alarm(on: loop) {
                ServiceManager.notify("WATCHDOG=1")
                watchdog?.set(after: interval)
            }
            loop.withLock { watchdog?.set(after: interval) }
        }
        ServiceManager.notify("READY=1")
        withExtendedLifetime((signals, parentWatch)) { loop.run() }
        ServiceManager.notify("STOPPING=1")
        supervisor.value?.stop(isExiting: true)
        exit(0)
    }

    private static func fail(_ message: String, status: Int32) -> Never {
        try? Descriptor.standardError.write("appkineticsd: \(message)\n")
        exit(status)
    }
}
