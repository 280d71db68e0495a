import AppKinetics
import KineticsProtocol
import KineticsSystem

/// The keys of ``GDiOS/programmaticAuthorize(_:)``.
public struct ActivationParameter: RawRepresentable, Hashable, Sendable {
    /// The user's email address.
    public static let userIdentifier: ActivationParameter = ActivationParameter(rawValue: "userIdentifier")
    /// The access key.
    public static let accessKey: ActivationParameter = ActivationParameter(rawValue: "accessKey")
    /// Another name for the access key.
    public static let password: ActivationParameter = ActivationParameter(rawValue: "password")

    public let rawValue: String

    public init(rawValue: String) { self.rawValue = rawValue }
}

/// The runtime: authorization, settings and discovery.
///
/// ```swift
/// GDiOS.sharedInstance().authorize(self)
/// RunLoop.main.run()
/// ```
public final class GDiOS: NSObject, Sendable {
    private static let shared: GDiOS = GDiOS()

    /// The present state.
    public let state: GDState = GDState()
    let runtime: Runtime = .shared
    let isChangingPassword: Guarded<Bool> = Guarded(false)
    private let weakDelegate: WeakDelegate = WeakDelegate()
    /// Set from the start of authorization until it fails or the app loses it for good.
    private let hasBegun: Guarded<Bool> = Guarded(false)

    private override init() {}

    /// The one runtime object.
    public static func sharedInstance() -> GDiOS { shared }

    /// Gets the events. It is held weakly.
    public var delegate: (any GDiOSDelegate)? {
        get { weakDelegate.object as? any GDiOSDelegate }
        set { weakDelegate.object = newValue }
    }

    /// Linux only: the serial queue on which every callback and notification comes. It is the main queue by default.
    public var callbackQueue: DispatchQueue {
        get { runtime.callbackQueue.value }
        set { runtime.callbackQueue.withLock { $0 = newValue } }
    }

    /// Whether the app has been activated. It may be read before authorization.
    public var isActivated: Bool { lookUp()?.isActivated ?? false }

    /// The same as ``isActivated``.
    public var activationComplete: Bool { isActivated }

    /// Whether there is no password, or Background Authorize would succeed. It may be read before authorization.
    public var canAuthorizeAutonomously: Bool { lookUp()?.canAuthorizeAutonomously ?? false }

    /// Starts authorization, which ends with an event. Under the idle lock, calling it again asks for the password.
    public func authorize(_ delegate: (any GDiOSDelegate)? = nil) {
        if let delegate { self.delegate = delegate }
        if let app = try? runtime.application() {
            runtime.start {
                do {
                    try await app.unlock()
                } catch {
                    Log.note("The app stays locked. \(error)")
                }
            }
        } else {
            begin(failingAs: .notAuthorized) { try await Application.authorize(options: $0) }
        }
    }

    /// Starts authorization without the user. After false, no event comes.
    @discardableResult
    public func authorizeAutonomously(_ delegate: (any GDiOSDelegate)? = nil) -> Bool {
        if let delegate { self.delegate = delegate }
        guard !hasBegun.value, canAuthorizeAutonomously else { return false }
        begin(failingAs: .backgroundNotAuthorized) { try await Application.authorizeAutonomously(options: $0) }
        return true
    }

    /// Activates with the given credentials, and authorizes.
    public func programmaticAuthorize(_ activationParameters: [ActivationParameter: Any]) {
        let key = activationParameters[.accessKey] ?? activationParameters[.password]
        programmaticAuthorize(
            activationParameters[.userIdentifier] as? String ?? "", withAccessKey: key as? String ?? "")
    }

    /// Activates with the given credentials, and authorizes.
    public func programmaticAuthorize(_ userID: String, withAccessKey accessKey: String) {
        begin(failingAs: .notAuthorized, isProgrammatic: true) {
            try await Application.activate(user: userID, accessKey: accessKey, options: $0)
        }
    }

    private func lookUp() -> Welcome? {
        runtime.logging("Looking the app up") {
            try runtime.wait { try await Authorizer(bundleID: nil, home: Home.locate()).lookUp() }
        }
    }

    private func begin(
        failingAs failure: GDAppEventType, isProgrammatic: Bool = false,
        _ open: @escaping @Sendable (AuthorizationOptions) async throws -> Application
    ) {
        let isFirst = hasBegun.withLock { hasBegun in
            defer { hasBegun = true }
            return !hasBegun
        }
        guard isFirst else { return }
        runtime.start { [self] in
            var options = AuthorizationOptions()
            options.onActivationProgress = { progress in
                self.runtime.post {
                    self.state.change {
                        $0.activationState = GDActivationState(rawValue: progress.rawValue) ?? .notActivated
                        $0.currentScreen = progress == .inProgress ? .activation : .none
                    }
                }
            }
            do {
                let app = try await open(options)
                runtime.authorized.withLock { $0 = app }
                for await event in app.events { dispatch(event, of: app) }
            } catch {
                let error = AppKineticsError(wrapping: error)
                hasBegun.withLock { $0 = false }
                announce(
                    GDAppEvent(
                        failure, code: GDAppResultCode(error, isProgrammatic: isProgrammatic), message: error.message),
                    isUsable: false)
            }
        }
    }

    private func dispatch(_ event: Event, of app: Application) {
        switch event.kind {
        case .authorized: announce(GDAppEvent(.authorized), isUsable: true)
        case .backgroundAuthorized: announce(GDAppEvent(.backgroundAuthorized), isUsable: true)
        case .notAuthorized:
            let isUsable = app.endReason == nil
            if !isUsable { hasBegun.withLock { $0 = false } }
            announce(
                GDAppEvent(
                    .notAuthorized, code: event.reason.map { GDAppResultCode($0) } ?? .errorSecurityError,
                    message: event.reason?.message ?? ""), isUsable: isUsable)
        case .configurationUpdate: announce(.remoteSettingsUpdate, as: .GDRemoteSettingsUpdate)
        case .servicesUpdate: announce(.servicesUpdate, as: .GDServicesUpdate)
        case .policyUpdate: announce(.policyUpdate, as: .GDPolicyUpdate)
        case .entitlementsUpdate: announce(.entitlementsUpdate, as: .GDEntitlementsUpdate)
        case .frontRequest:
            ProviderAdapter.shared.passOnFrontRequest(from: event.sender ?? "", version: event.version ?? "")
        case .foregroundRequested, .openURL:
            let details = ["sender": event.sender, "activationToken": event.activationToken, "url": event.url]
                .compactMapValues { $0 }
            runtime.post {
                NotificationCenter.default.post(name: .GDForegroundRequest, object: self, userInfo: details)
            }
        default: break
        }
    }

    private func announce(_ event: GDAppEvent, isUsable: Bool) {
        runtime.trace("Event \(event.type), with \(event.code).")
        runtime.post { [self] in
            state.change { state in
                state.isAuthorized = event.type == .authorized || event.type == .backgroundAuthorized
                state.reasonNotAuthorized = event.code
                switch event.type {
                case .authorized:
                    state.userInterfaceState = .applicationInFront
                    state.currentScreen = .none
                case .notAuthorized:
                    state.userInterfaceState = .gdLibraryInFront
                    state.currentScreen = event.code == .errorIdleLockout ? .unlock : .blocked
                default:
                    state.userInterfaceState = .none
                    state.currentScreen = .none
                }
                if isUsable { state.activationState = .activated }
                if event.code == .errorWiped || event.code == .errorAppDenied { state.activationState = .notActivated }
            }
            delegate?.handle(event)
            // Serving starts after the event, so that no request reaches an app that has not been told that it is
            // authorized.
            if isUsable { ProviderAdapter.shared.open() }
        }
    }

    private func announce(_ type: GDAppEventType, as name: Notification.Name) {
        runtime.trace("Event \(type).")
        runtime.post { [self] in
            delegate?.handle(GDAppEvent(type))
            NotificationCenter.default.post(name: name, object: self)
        }
    }
}
