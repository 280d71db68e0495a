import CLinux
import FoundationEssentials
import KineticsCatalog
import KineticsChannel
import KineticsContainer
import KineticsCrypto
import KineticsProtocol
import KineticsSystem

/// Takes a process from nothing to an open container: finds the app, activates it if need be, and has it unlocked.
package struct Authorizer: Sendable {
    package enum Activation: Sendable {
        /// Only on a development home, where it needs nothing.
        case never
        /// Ask the person for what it takes.
        case ifNeeded
        case with(ActivationProof)
    }

    /// Whether to try Background Authorize while the home is locked.
    package enum Autonomy: Sendable { case never, first, only }

    private struct Opened {
        let key: ContainerKey
        let brokerKey: Data
        var isInBackground: Bool = false
        let secrecy: Secrecy = Secrecy()
    }

    package var activation: Activation = .ifNeeded
    package var autonomy: Autonomy = .never
    /// The admin socket vouches for a process that does not run the app's executable.
    package var viaAdminSocket: Bool = false
    package var isResident: Bool = true
    /// Unset where the program sees to that itself, with `serveUntilRetired`.
    package var exitsWhenRetired: Bool = true
    /// What the process offers each time that it attaches.
    package var features: [Feature] = Feature.supported
    package var prompter: WaitingPrompter
    /// Gets URLs instead of the events. It is set from the start, as a URL may be why the app was launched.
    package var urlHandler: (@Sendable (SecureFiles) -> RequestHandler)?
    /// Hears of each container that is brought over to the broker's data folder.
    package var onRelocation: @Sendable (String) -> Void = { Log.note($0) }
    private let options: AuthorizationOptions
    private let introduction: Introduction
    private let home: Home

    package init(bundleID: String?, home: Home, options: AuthorizationOptions = AuthorizationOptions()) {
        introduction = Introduction(naming: bundleID)
        self.home = home
        self.options = options
        prompter = WaitingPrompter(own: options.prompter)
        // This app has no program of its own, and stands for every unconfined one that loads the module.
        if bundleID == BuiltInApp.pkcs11.bundleID {
            viaAdminSocket = true
            isResident = false
            exitsWhenRetired = false
        }
    }

    package func run() async throws -> Application {
        if let bundleID = introduction.bundleID { try Identifier.checkBundleID(bundleID) }
        // A launched program prints to a pipe, where stdio would hold its lines back, and lose them in a crash.
        if launch != nil { ak_buffer_output_by_line() }
        let (session, welcome) = try await begin()
        var isEasyActivationOffered = false
        do {
            let container = try await locateContainer(for: session, welcome: welcome)
            let proof = try await proof(for: container, welcome: welcome, isOffer: &isEasyActivationOffered)
            let opened =
                if let proof {
                    try await activate(container, with: proof, brokerKey: welcome.brokerKey, session: session)
                } else {
                    try await unlock(container, session: session)
                }
            return try await finish(opened, of: container, session: session)
        } catch {
            let error = AppKineticsError(wrapping: error)
            // As a delegate it may have other waiters, who are owed this error too.
            await Task(executorPreference: session.loop) { await session.close(gracePeriod: .milliseconds(500)) }.value
            guard isEasyActivationOffered, error.code == .activationRefused, Terminal.isAvailable else {
                throw error.delivered(.no)
            }
            var withKey = self
            withKey.activation = .with(try await Self.askForAccessKey(for: session.settings.bundleID))
            return try await withKey.run()
        }
    }

    /// Nil unless this very process is the program that the broker has launched.
    private var launch: LaunchedProgram? {
        introduction.hasTicket ? introduction.bundleID.flatMap(LaunchedProgram.init(of:)) : nil
    }

    /// What can be known of the app without authorizing it.
    package func lookUp() async throws -> Welcome {
        let (session, welcome) = try await begin()
        session.end(because: AppKineticsError(wrapping: CancellationError()))
        return welcome
    }

    /// Connects and looks the app up, holding no secret yet.
    func begin() async throws -> (session: Session, welcome: Welcome) {
        let loop = try EventLoop.shared()
        let link = try await BrokerLink.connect(to: home, asAdministrator: viaAdminSocket, on: loop)
        do {
            let hello = introduction.hello(role: .anonymous)
            let welcome = try await Secrecy.showingExecutable { try await link.greet(hello) }.welcome
            if !welcome.isDevelopment { Secrecy.begin() }
            let settled = introduction.settled(by: welcome)
            let bundleID = settled.bundleID ?? ""
            let settings = Session.Settings(
                bundleID: bundleID, introduction: settled, home: home.served(by: welcome),
                viaAdminSocket: viaAdminSocket, isResident: isResident, features: features,
                prompter: prompter.serving(bundleID),
                mayPrompt: autonomy != .only)
            let session = Session(settings, options: options, over: link, on: loop)
            return (session, welcome)
        } catch {
            link.close()
            throw error
        }
    }

    private func locateContainer(for session: Session, welcome: Welcome) async throws -> Container {
        let followsLinks = welcome.isSandboxed != true
        do {
            try await home.bringContainersOver(to: welcome, on: session.loop, say: onRelocation)
        } catch {
            // An app that may not move its container, as in a sandbox, goes on using it where it is.
            let own = Container(bundleID: session.settings.bundleID, in: home, followingLinks: followsLinks)
            Log.note("The containers in \(home.data.quoted) could not be brought over: \(error)")
            if try own.hasIdentity { return own }
        }
        return Container(bundleID: session.settings.bundleID, in: session.settings.home, followingLinks: followsLinks)
    }

    private func finish(_ opened: Opened, of container: Container, session: Session) async throws -> Application {
        let files = session.open(
            try FileStore(folder: container.folder, key: opened.key, followingLinks: container.followsLinks),
            keeping: opened.secrecy)
        let slot = BackgroundSlot(container: container, key: opened.key, broker: session.broker)
        session.foregroundRequests.urlHandler.withLock { $0 = urlHandler?(files) }
        session.events.withLock { $0.isInBackground = opened.isInBackground }
        try await session.broker.prove(
            Credential(role: .channel, key: opened.key.channelKey, brokerKey: opened.brokerKey))
        await slot.maintain()
        let app = Application(session: session, files: files)
        if !viaAdminSocket, BuiltInApp(bundleID: container.bundleID) == nil { app.guardForeground() }
        // A program that nobody calls is of use only to the person, who may have unsaved work in it.
        let state = session.broker.appState
        let isReplaceable = isResident && (state?.services.isEmpty == false || state?.topics != nil)
        if exitsWhenRetired { app.exitWhenRetired(from: isReplaceable ? launch : nil) }
        return app
    }

    // MARK: Activating

    /// Nil where the app needs no activation. `isOffer` is set where it is Easy Activation that nobody asked for.
    private func proof(for container: Container, welcome: Welcome, isOffer: inout Bool) async throws -> ActivationProof?
    {
        if case .with(let proof) = activation { return proof }
        if welcome.isActivated, try !welcome.isDevelopment || container.hasIdentity { return nil }
        if welcome.isApproved == true, viaAdminSocket || introduction.hasTicket { return ActivationProof() }
        if welcome.isApproved != nil, !welcome.isDevelopment, autonomy != .only {
            return ActivationProof(isEasy: true)
        }
        // With no key the broker activates only on a development home, and otherwise says how to get one.
        guard case .ifNeeded = activation, !welcome.isDevelopment else { return ActivationProof() }
        isOffer =
            welcome.offersEasyActivation && (prompter.serving(container.bundleID).canAsk || Environment.hasDisplay())
        if isOffer { return ActivationProof(isEasy: true) }
        return Terminal.isAvailable ? try await Self.askForAccessKey(for: container.bundleID) : ActivationProof()
    }

    private static func askForAccessKey(for bundleID: String) async throws -> ActivationProof {
        let terminal = try Terminal()
        guard let user = try await terminal.ask("\(bundleID) is not activated yet.\nEmail address: ", isSecret: false),
            let key = try await terminal.ask("Access key: ", isSecret: true)
        else { throw Prompt.cancellation }
        return ActivationProof(user: user, accessKey: key)
    }

    private func activate(_ container: Container, with proof: ActivationProof, brokerKey: Data, session: Session)
        async throws -> Opened
    {
        var state = ActivationState.notActivated
        options.onActivationProgress?(.inProgress)
        defer { options.onActivationProgress?(state) }
        let proposed = try container.prospectiveIdentity()
        try await session.broker.prove(Credential(role: .activation, key: proposed, brokerKey: brokerKey, proof: proof))
        let delegate = session.delegateClient
        if proof.helper != nil { try await delegate.askHelper() }
        let secret = try await delegate.unlockSecret(by: proof.isEasy == true ? .easyActivation : .secret)
        let folder = try await Workers.run { _ in try container.openFolder() }
        defer { container.removeFolderIfEmpty() }
        // A reset or wipe since the secret was given has ended the session, and a later one takes the folder away.
        try await session.broker.announce { _ in }
        let (identity, key) = try await Workers.run { _ in
            try container.establish(in: folder, with: secret, identity: proposed, brokerKey: brokerKey)
        }
        try await session.broker.request(
            Activate(identityKey: Data(identity.publicKey), channelKey: Data(key.channelKey.publicKey)))
        state = .activated
        return Opened(key: key, brokerKey: brokerKey)
    }

    // MARK: Unlocking

    private func unlock(_ container: Container, session: Session) async throws -> Opened {
        let identity = try container.identity()
        try await session.broker.prove(
            Credential(role: .identity, key: identity.keyPair, brokerKey: identity.brokerKey))
        // Nobody is waiting behind such a launch, so it must not be the cause of a prompt.
        let autonomy =
            LaunchEnvironment.has(LaunchEnvironment.inBackground, for: container.bundleID) ? .only : self.autonomy
        if LaunchEnvironment.has(LaunchEnvironment.toUnlock, for: container.bundleID) {
            try await Self.awaitOthersUnlock(broker: session.broker, provider: session.provider)
        } else if autonomy != .never, let state = session.broker.appState, state.isLocked, state.requiresPassword {
            do {
                let backgroundKey = Secret(try await session.broker.request(ReleaseBackgroundKey()))
                guard let key = try container.open(withBackgroundKey: backgroundKey) else {
                    throw AppKineticsError(
                        .locked,
                        "\(container.bundleID) has not been unlocked since its background key was made.\nGive the password with: appkinetics unlock"
                    )
                }
                return Opened(key: key, brokerKey: identity.brokerKey, isInBackground: true)
            } catch  where autonomy == .first {
                Log.note("\(error)")
            }
        }
        let secret = try await session.delegateClient.unlockSecret(by: .secret)
        return Opened(key: try container.open(with: secret), brokerKey: identity.brokerKey)
    }

    /// An app that was launched to act as delegate or helper raises no prompt of its own, ahead of the one it was
    /// launched for. It stays as long as it is being asked things.
    private static func awaitOthersUnlock(broker: BrokerClient, provider: LoopBound<Provider>) async throws {
        let unlocked = Promise<Void>()
        let deadline = Alarm(on: broker.loop) { unlocked.fail(AppKineticsError(.locked, "Nobody gave the password.")) }
        let changes = broker.subscribe { change in
            switch change {
            case .appState(let state) where !state.isLocked: unlocked.succeed(())
            case .ended(let reason): unlocked.fail(reason)
            default: break
            }
        }
        let progress = provider.withLock { provider in
            deadline.set(after: Limits.person * 2)
            return provider.progress.subscribe { deadline.set(after: Limits.person * 2) }
        }
        defer {
            broker.loop.withLock {
                changes?.cancel()
                progress.cancel()
                deadline.cancel()
            }
        }
        try await unlocked.value
    }
}
