import KineticsContainer
import KineticsProtocol
import KineticsSystem

/// Puts the broker's parts together, keeps them alive, and stops them.
///
/// Each part is given what it needs, and subscribes to the changes that it cares about. Subscribers hear in the order
/// in which they are made here, so a part finds those that it was given already up to date.
final class BrokerParts {
    /// How long clients wait for the work that the last broker left. A long wipe goes on beside them.
    private static let startingDelay: Duration = .seconds(1)

    /// Those that nothing else refers to, since they only listen.
    private var subscribers: [AnyObject] = []
    /// In the order of the parts' making.
    private var stopActions: [() -> Void] = []

    func assemble(
        _ configuration: Broker.Configuration, database: Database, keyrings: KeyringStore, audit: AuditLog,
        on loop: EventLoop
    ) throws {
        let home = configuration.home
        let isDevelopment = configuration.isDevelopment
        let disk = database.disk
        let turns = Turns()

        // What is stored.
        let inspector = ProgramInspector(on: loop)
        let registry = try Registry(
            database: database, inspector: inspector, home: home, commandLine: configuration.commandLine)
        let accessKeys = try AccessKeys(database: database, registry: registry)
        let appPolicies = try AppPolicies(database: database)
        let definitions = try Definitions(database: database)
        let policies = try PolicyKeeper(
            database: database, turns: turns, audit: audit, isDevelopment: isDevelopment, on: loop)
        stopActions.append(policies.stop)
        let offers = try Offers(registry: registry, policies: policies, database: database)
        let registrar = try Registrar(brokerKey: database.brokerKey)
        let tickets = try TicketIssuer(brokerKey: database.brokerKey)
        let volatileFolder = try home.volatileFolder()
        try Self.prepareDataFolder(of: home, database: database, keyrings: keyrings, audit: audit)

        // Who is connected, and who may do what.
        let clients = Clients(audit: audit)
        stopActions.append(clients.stop)
        subscribers.append(StandingEnforcer(registry: registry, clients: clients))
        let lock = try LockKeeper(
            volatileFolder: volatileFolder, database: database, policies: policies, clients: clients, audit: audit,
            on: loop)
        stopActions.append(lock.stop)
        let backgroundKeys = try BackgroundKeys(
            volatileFolder: volatileFolder, registry: registry, appPolicies: appPolicies, registrar: registrar,
            lock: lock, clients: clients, on: loop)
        stopActions.append(backgroundKeys.stop)
        let returning = ReturningProcesses(ProcessRoll.survivors(in: volatileFolder), clients: clients, on: loop)
        stopActions.append(returning.stop)
        let delegation = Delegation(
            registry: registry, policies: policies, lock: lock, clients: clients, returning: returning)
        let states = StatePublisher(
            sources: StatePublisher.Sources(
                registry: registry, policies: policies, appPolicies: appPolicies, definitions: definitions,
                offers: offers, lock: lock, backgroundKeys: backgroundKeys, delegation: delegation),
            clients: clients, on: loop)
        let subscriptions = Subscriptions(
            roll: SubscriberRoll(volatileFolder: volatileFolder), registry: registry, clients: clients, on: loop)
        stopActions.append(subscriptions.stop)
        let consentClock = try ConsentClock(registry: registry, policies: policies, on: loop)
        stopActions.append(consentClock.stop)
        let gatekeeper = Gatekeeper(
            registry: registry, policies: policies, lock: lock, backgroundKeys: backgroundKeys, delegation: delegation,
            clients: clients, returning: returning, subscriptions: subscriptions, consents: consentClock)

        // Launching and routing.
        subscribers.append(
            ProcessRoll(
                volatileFolder: volatileFolder, registry: registry, delegation: delegation, clients: clients,
                returning: returning))
        let launcher = Launcher(
            spawner: ProcessSpawner(
                configuration: configuration, volatileFolder: volatileFolder, tickets: tickets, on: loop),
            findApp: { registry.apps[$0] }, clients: clients, returning: returning, audit: audit, on: loop)
        stopActions.append(launcher.stop)
        let tracker = CallTracker(policies: policies, registry: registry)
        stopActions.append(tracker.stop)
        tracker.endings.subscribe(audit) { $0.record($1) }
        let monitor = Monitor(tracker: tracker, clients: clients, on: loop)
        stopActions.append(monitor.stop)
        let laneMaker = SocketPairMaker(home: home)
        let router = Router(
            authority: gatekeeper, clients: clients, launcher: launcher, returning: returning, laneMaker: laneMaker,
            tracker: tracker, on: loop)
        stopActions.append(router.stop)

        // What clients may ask.
        let maintenance = try Maintenance(
            steps: MaintenanceSteps(
                home: home, volatileFolder: volatileFolder, disk: disk, turns: turns, registry: registry,
                appPolicies: appPolicies, offers: offers, lock: lock, clients: clients, audit: audit),
            database: database, reload: configuration.reload, on: loop)
        let installer = Installer(
            home: home, registry: registry, policies: policies, definitions: definitions, appPolicies: appPolicies,
            registrar: registrar,
            maintenance: maintenance, disk: disk, audit: audit)
        let dropIns = DropIns(isDevelopment: isDevelopment, installer: installer, turns: turns)
        let watcher = DropInWatcher(
            folders: configuration.dropInFolders, dropIns: dropIns, registry: registry, on: loop)
        stopActions.append(watcher.stop)
        let approvals = Approvals(
            isDevelopment: isDevelopment, installer: installer, dropIns: dropIns, watcher: watcher, policies: policies)
        subscribers.append(
            BackgroundPrimer(
                configuration: configuration, registry: registry, keys: backgroundKeys, delegation: delegation,
                audit: audit, on: loop))
        let activator = Activator(
            isDevelopment: isDevelopment, registry: registry, accessKeys: accessKeys, policies: policies, lock: lock,
            delegation: delegation, maintenance: maintenance, approvals: approvals, audit: audit)
        let compliance = ComplianceKeeper(
            registry: registry, policies: policies, clients: clients, maintenance: maintenance, dropIns: watcher,
            turns: turns,
            audit: audit,
            on: loop)
        stopActions.append(compliance.stop)
        let operations = Operations(turns: turns, disk: disk, delegation: delegation, states: states, audit: audit)
        SessionOperations(
            turns: turns, activator: activator, compliance: compliance, states: states, authority: gatekeeper,
            router: router, audit: audit
        )
        .add(to: operations)
        TopicOperations(authority: gatekeeper, subscriptions: subscriptions, tracker: tracker, audit: audit)
            .add(to: operations)
        AuthorizationOperations(
            registry: registry, policies: policies, appPolicies: appPolicies, registrar: registrar, lock: lock,
            backgroundKeys: backgroundKeys, audit: audit
        ).add(to: operations)
        DelegateOperations(
            disk: disk, turns: turns, keyrings: keyrings, registry: registry, accessKeys: accessKeys,
            policies: policies, lock: lock,
            maintenance: maintenance, approvals: approvals, clients: clients, audit: audit
        ).add(to: operations)
        approvals.add(to: operations)
        ConsentOperations(registry: registry, authority: gatekeeper, clients: clients, audit: audit).add(to: operations)
        CatalogOperations(
            registry: registry, definitions: definitions, offers: offers, policies: policies, audit: audit
        )
        .add(to: operations)
        ConsoleOperations(
            registry: registry, accessKeys: accessKeys, policies: policies, appPolicies: appPolicies,
            registrar: registrar, lock: lock, maintenance: maintenance, audit: audit
        ).add(to: operations)
        MaintenanceOperations(home: home, database: database, registry: registry, maintenance: maintenance)
            .add(to: operations)
        InspectionOperations(
            isDevelopment: isDevelopment, disk: disk, keyrings: keyrings, policies: policies, lock: lock,
            delegation: delegation, maintenance: maintenance, clients: clients, lanes: router.lanes, registry: registry,
            subscriptions: subscriptions, monitor: monitor,
            audit: audit
        ).add(to: operations)

        let control = ProcessControl(
            authority: gatekeeper, launcher: launcher, returning: returning, clients: clients, states: states, on: loop)
        control.add(to: operations)
        stopActions.append(control.stop)

        // The sockets.
        let programs = ProgramIdentifier(registry: registry, clients: clients, inspector: inspector, tickets: tickets)
        let greeter = Greeter(
            home: home, isDevelopment: isDevelopment, brokerKey: database.brokerKey, registry: registry,
            policies: policies, programs: programs, activator: activator, backgroundKeys: backgroundKeys,
            dropIns: watcher)
        let handlers = ConnectionReader.Handlers(
            clients: clients, greeter: greeter, operations: operations, forwarder: router.forwarder, states: states,
            subscriptions: subscriptions)
        let warden = SandboxWarden(
            volatileFolder: volatileFolder, registry: registry, clients: clients, states: states, on: loop)
        stopActions.append(warden.stop)
        let acceptor = Acceptor(handlers: handlers, sandboxes: warden, loop: loop)
        let listeners = try listen(configuration, acceptor: acceptor, audit: audit)
        let sandboxSockets = SandboxSockets(home: home, registry: registry, laneMaker: laneMaker) {
            try Listener(at: $0, configuration: configuration, acceptor: acceptor, audit: audit)
        }
        stopActions.append(sandboxSockets.stop)
        AppOperations(
            registry: registry, accessKeys: accessKeys, registrar: registrar, tickets: tickets, installer: installer,
            prepareSandbox: { [weak sandboxSockets] in try sandboxSockets?.prepare(for: $0) }, clients: clients,
            audit: audit
        ).add(to: operations)
        // The permit lies beside the app socket, and may be deleted like it.
        for listener in listeners { listener.checks.subscribe(laneMaker) { maker, _ in maker.issuePermit() } }
        // This comes last, so that the last broker's lanes go on until their apps can connect to this one.
        let quiet = try laneMaker.takeOver()
        serve(from: quiet, on: loop) {
            for listener in listeners { listener.startAccepting() }
            sandboxSockets.startAccepting()
            configuration.onServing()
        } after: {
            // This broker serves even if that fails.
            do {
                try await turns.take { try await maintenance.resume() }
            } catch {
                audit.note("\(error)")
            }
            await registry.lookForPrograms(of: registry.apps.all.map(\.bundleID))
            await watcher.settle()
        }
    }

    func stop() {
        for action in stopActions.reversed() { action() }
        stopActions = []
        subscribers = []
    }

    private static func prepareDataFolder(of home: Home, database: Database, keyrings: KeyringStore, audit: AuditLog)
        throws
    {
        database.refillReserve()
        // The containers may lie on a disk that is mounted later.
        if (try? Files.checkIsNoBrokenLink(home.containers)) != nil { try Files.makePrivateFolder(home.containers) }
        keyrings.mendCopies(log: audit.note)
    }

    private func listen(_ configuration: Broker.Configuration, acceptor: Acceptor, audit: AuditLog) throws -> [Listener]
    {
        try Listener.checkInherited(in: configuration)
        return try [Entrance.apps, .administration].map { entrance in
            let listener = try Listener(at: entrance, configuration: configuration, acceptor: acceptor, audit: audit)
            stopActions.append(listener.stop)
            return listener
        }
    }

    private func serve(
        from earliest: Instant, on loop: EventLoop, by startAccepting: @escaping () -> Void,
        after earlierWork: @escaping () async -> Void
    ) {
        let start = Alarm(on: loop, action: startAccepting)
        start.set(after: Self.startingDelay)
        stopActions.append(start.cancel)
        loop.spawn {
            await earlierWork()
            if start.isSet { start.set(at: earliest) }
        }
    }
}
