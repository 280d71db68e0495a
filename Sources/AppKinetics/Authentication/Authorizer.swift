import FoundationEssentials
import KineticsContainer
import KineticsCrypto
import KineticsSystem
import KineticsWire

/// Takes a process from nothing to an open container: finds the app, activates it if need be, and has it unlocked.
package struct Authorizer: Sendable {
    package enum Activation: Sendable {
        /// Only on a development home, where it needs nothing.
        case never
        /// Ask the person for what it takes.
        case ifNeeded
        case with(ActivationProof)
    }

    package var activation: Activation = .ifNeeded
    /// The admin socket vouches for a process that does not run the app's executable.
    package var viaAdminSocket: Bool = false
    package var isResident: Bool = true
    package var prompter: WaitingPrompter = WaitingPrompter()
    /// Gets URLs instead of the events. It is set from the start, as a URL may be why the app was launched.
    package var urlHandler: (@Sendable (SecureFiles) -> RequestHandler)?
    private let bundleID: String?
    private let home: Home

    package init(bundleID: String?, home: Home) {
        self.bundleID = bundleID ?? Environment["APPKINETICS_APP"]
        self.home = home
    }

    package func run() async throws -> Application {
        if let bundleID { try Identifier.checkBundleID(bundleID) }
        let loop = try EventLoop.shared()
        let (session, welcome) = try await begin(on: loop)
        do {
            let container = Container(bundleID: session.bundleID, in: home)
            let secrecy: Secrecy
            let opened: (key: ContainerKey, brokerKey: Data)
            if let proof = try await proof(for: container, welcome: welcome) {
                (opened, secrecy) = try await activate(
                    container, with: proof, brokerKey: welcome.brokerKey, session: session)
            } else {
                (opened, secrecy) = try await unlock(container, session: session)
            }
            let store = try FileStore(folder: container.folder, key: opened.key)
            let urlHandler = urlHandler?(SecureFiles(store: store))
            loop.withLock {
                (session.store, session.provider.urlHandler) = (store, urlHandler)
                session.observers.append { withExtendedLifetime(secrecy) {} }
            }
            try await session.prove(Credential(role: .channel, key: opened.key.channelKey, brokerKey: opened.brokerKey))
            return Application(session: session, files: SecureFiles(store: store))
        } catch {
            let error = AppKineticsError(wrapping: error)
            loop.withLock { session.end(because: error) }
            throw error.delivered(.no)
        }
    }

    /// Connects and looks the app up, holding no secret yet.
    func begin(on loop: EventLoop) async throws -> (Session, Welcome) {
        let link = try await BrokerLink.connect(to: home, asAdministrator: viaAdminSocket, on: loop)
        do {
            let hello = Hello(role: .anonymous, bundleID: bundleID == Product.agentID ? nil : bundleID)
            let welcome = try await Secrecy.showingExecutable { try await link.greet(hello) }.welcome
            if !welcome.isDevelopment { Secrecy.begin() }
            let session = Session(
                bundleID: bundleID ?? welcome.bundleID ?? "", home: home, viaAdminSocket: viaAdminSocket, link: link,
                on: loop)
            (session.prompter, session.presence.isResident) = (prompter, isResident)
            return (session, welcome)
        } catch {
            link.close()
            throw error
        }
    }

    /// Nil where the app needs no activation.
    private func proof(for container: Container, welcome: Welcome) async throws -> ActivationProof? {
        if case .with(let proof) = activation { return proof }
        if welcome.isActivated, container.hasIdentity || !welcome.isDevelopment { return nil }
        guard case .ifNeeded = activation, !welcome.isDevelopment, Terminal.isAvailable else {
            // Without a key the broker activates only on a development home, and otherwise says how to get one.
            return ActivationProof()
        }
        let terminal = try Terminal()
        guard
            let user = try await terminal.ask(
                "\(container.bundleID) is not activated yet.\nEmail address: ", isSecret: false),
            let key = try await terminal.ask("Access key: ", isSecret: true)
        else { throw Prompt.cancellation }
        return ActivationProof(user: user, accessKey: key)
    }

    private func activate(_ container: Container, with proof: ActivationProof, brokerKey: Data, session: Session)
        async throws -> ((ContainerKey, Data), Secrecy)
    {
        try await session.prove(Credential(role: .activation, key: KeyPair(), brokerKey: brokerKey, proof: proof))
        let secret = try await DelegateClient(session: session).unlockSecret()
        let (identity, key) = try await Workers.run { _ in try container.establish(with: secret, brokerKey: brokerKey) }
        try await session.request(
            Activate(identityKey: Data(identity.publicKey), channelKey: Data(key.channelKey.publicKey)))
        return ((key, brokerKey), Secrecy())
    }

    private func unlock(_ container: Container, session: Session) async throws -> ((ContainerKey, Data), Secrecy) {
        let identity = try container.identity()
        try await session.prove(Credential(role: .identity, key: identity.keyPair, brokerKey: identity.brokerKey))
        let secret = try await DelegateClient(session: session).unlockSecret()
        let secrecy = Secrecy()
        return ((try container.open(with: secret), identity.brokerKey), secrecy)
    }
}
