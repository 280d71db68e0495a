import KineticsProtocol
import KineticsSystem

extension Application {
    /// Opens the app's container and connects to the broker, activating and asking for the password as needed.
    ///
    /// An app that is not activated is offered Easy Activation, or else asked on the terminal for an access key.
    ///
    /// - Parameters:
    ///   - bundleID: The app. By default the one that this process was launched as, else the one in `APPKINETICS_APP`,
    ///     else the one registered for this executable or script.
    ///   - home: The broker's folder. By default the one in `APPKINETICS_HOME`, else the user's own.
    ///   - options: The app's own login screen, and other hooks.
    /// - Returns: The app, ready for every use.
    /// - Throws: An ``AppKineticsError`` that names the cause and the fix.
    public static func authorize(
        bundleID: String? = nil, home: String? = nil, options: AuthorizationOptions = AuthorizationOptions()
    ) async throws -> Application {
        try await Authorizer(bundleID: bundleID, home: Home.locate(home), options: options).run()
    }

    /// Authorizes without a person: while the apps are unlocked, under a no-password policy, or by Background Authorize.
    /// Otherwise it throws `locked`, and says which condition failed.
    public static func authorizeAutonomously(
        bundleID: String? = nil, home: String? = nil, options: AuthorizationOptions = AuthorizationOptions()
    ) async throws -> Application {
        var authorizer = Authorizer(bundleID: bundleID, home: try Home.locate(home), options: options)
        authorizer.activation = .never
        authorizer.autonomy = .only
        return try await authorizer.run()
    }

    /// Activates the app with an access key, and authorizes it. A container that is already there keeps its data.
    public static func activate(
        user: String, accessKey: String, bundleID: String? = nil, home: String? = nil,
        options: AuthorizationOptions = AuthorizationOptions()
    ) async throws -> Application {
        try await activate(
            with: ActivationProof(user: user, accessKey: accessKey),
            Authorizer(bundleID: bundleID, home: Home.locate(home), options: options))
    }

    /// Activates the app by Easy Activation, and authorizes it. With nil for `helper`, the authentication delegate helps.
    public static func activate(
        helper: String?, bundleID: String? = nil, home: String? = nil,
        options: AuthorizationOptions = AuthorizationOptions()
    ) async throws -> Application {
        try await activate(
            with: ActivationProof(isEasy: true, helper: helper),
            Authorizer(bundleID: bundleID, home: Home.locate(home), options: options))
    }

    private static func activate(with proof: ActivationProof, _ authorizer: Authorizer) async throws -> Application {
        var authorizer = authorizer
        authorizer.activation = .with(proof)
        return try await authorizer.run()
    }

    // MARK: The lock

    /// Why the app must not show its data now, or nil where it may: `locked`, `blocked` or `lockedOut`.
    /// Files and calls go on working meanwhile.
    public var restriction: AppKineticsError? {
        session.broker.connection.withLock { $0.endReason ?? $0.appState?.restriction?.asAppKineticsError }
            ?? foregroundRestriction
    }

    private var foregroundRestriction: AppKineticsError? { session.events.withLock { $0.foregroundRestriction } }

    /// Call it when the app's window comes back to the front. Under the policy `passwordOnForeground`, this process is
    /// then restricted, and the user is asked for the password. After a cancelled prompt, ``unlock()`` asks again.
    public func noteForeground() { session.events.withLock { $0.noteForeground() } }

    /// Makes ``noteForeground()`` work, for a process that may have a window.
    func guardForeground() {
        session.events.withLock { events in
            events.askOnForeground = { [self] in
                Task(executorPreference: session.loop) {
                    do {
                        try await self.unlock()
                    } catch {
                        Log.note("The app stays locked. \(error)")
                    }
                }
            }
        }
    }

    /// Puts off the idle lock, which all apps share. Call it on real input; it is cheap enough for every key press.
    public func noteUserActivity() {
        let isDue = lastActivityNote.withLock { last in
            guard last + .milliseconds(250) < .now else { return false }
            last = .now
            return true
        }
        if isDue { session.broker.connection.withLock { $0.notify(NoteActivity()) } }
    }

    /// Lifts the idle lock, asking for the password if need be.
    public func unlock() async throws {
        guard foregroundRestriction != nil else { return try await session.delegateClient.unlock() }
        try await reauthenticate(because: "It has returned to the foreground.", gracePeriod: ForegroundGate.gracePeriod)
        session.events.withLock { $0.notePassword() }
    }

    /// Has the user type the password again, before something that matters.
    ///
    /// ```swift
    /// try await app.reauthenticate(because: "Approve the payment", gracePeriod: .seconds(60))
    /// ```
    ///
    /// It returns at once if the password was typed, for any app, within `gracePeriod`.
    public func reauthenticate(because message: String? = nil, gracePeriod: Duration? = nil) async throws {
        try await session.delegateClient.submit(
            DelegateProtocol.Petition(
                intent: .reauthenticate, message: message, gracePeriod: gracePeriod.map { Double($0.nanoseconds) / 1e9 }
            ))
    }

    /// Asks the user for the present password and a new one.
    public func changePassword() async throws {
        try await session.delegateClient.submit(DelegateProtocol.Petition(intent: .changePassword))
    }

    /// Throws, with the reason, unless this process may show the screen now. Under the idle lock that takes Bypass Unlock.
    public func checkMayShow(screen: String) async throws {
        var request = CheckScreen(screen: screen)
        if session.events.withLock({ $0.isInBackground }) { request.isInBackground = true }
        try await session.broker.request(request)
        if let foregroundRestriction { throw foregroundRestriction }
    }

    // MARK: Restricting itself

    /// Blocks the app, in all its processes and across restarts, until ``unblock(id:)`` is given the same ID.
    public func block(id: String, message: String) async throws {
        try await session.broker.request(SetOwnBlock(id: id, text: message))
    }

    /// Lifts one of the app's own blocks. The console's cannot be lifted from here.
    public func unblock(id: String) async throws { try await session.broker.request(SetOwnBlock(id: id, text: nil)) }

    /// Locks the app as the console would, and so closes it. Its data stays, and only an unlock key opens it again.
    public func lockRemotely() async throws {
        do {
            try await session.broker.request(LockSelf())
        } catch let error as AppKineticsError where error.code == .lockedOut {
            // The broker cuts the app off before it can answer.
        }
    }

    // MARK: Policy

    /// What policy tells the app about itself. A ``Event/Kind/configurationUpdate`` event follows each change.
    public var configuration: AppConfiguration {
        session.broker.appState?.configuration ?? AppConfiguration()
    }

    /// The settings of the app's own policy definition; its `description` is their JSON. A ``Event/Kind/policyUpdate``
    /// event follows each change.
    public var policy: Value { session.broker.appState?.appPolicy ?? [:] }

    /// The versions of an app or a feature that the user is entitled to, oldest first.
    public func entitlementVersions(of entitlementID: String) async throws -> [String] {
        try await session.broker.request(FetchEntitlement(id: entitlementID)).map(\.description)
    }
}
