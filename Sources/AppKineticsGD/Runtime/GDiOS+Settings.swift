// swift-format-ignore-file: AlwaysUseLowerCamelCase

import AppKinetics
import KineticsProtocol
import KineticsSystem

/// An array of ``GDAppServer``.
public let GDAppConfigKeyServers: String = "appServers"
/// The free text of the `appConfig` policy.
public let GDAppConfigKeyConfig: String = "appConfig"
/// 1 where data must not leave the app, and otherwise 0.
public let GDAppConfigKeyPreventDataLeakageOut: String = "copyPasteOn"
/// 1 where data must not come in from outside, and otherwise 0.
public let GDAppConfigKeyPreventDataLeakageIn: String = "preventPasteFromNonGDApps"
/// The email address that the app was activated for.
public let GDAppConfigKeyUserId: String = "userId"
/// Names this container.
public let GDAppConfigKeyInstanceIdentifier: String = "containerId"
/// 1 where there is a password, and otherwise 0.
public let GDAppConfigKeyProtectedByPassword: String = "protectedByPassword"
/// 1 where policy has turned detailed logs on, and otherwise 0.
public let GDAppConfigKeyDetailedLogsOn: String = "detailedLogsOn"
/// 1 where policy keeps the app from turning them on, and otherwise 0.
public let GDAppConfigKeyPreventUserDetailedLogs: String = "preventUserDetailedLogs"

/// Gets the versions that the user is entitled to, or an error.
public typealias GDGetEntitlementVersionsForBlock = ([GDVersion]?, (any Error)?) -> Void

/// The members that cannot throw give an empty result before authorization, and log why.
extension GDiOS {
    /// The library's version.
    public func getVersion() -> String { Product.version }

    /// The app's configuration, under the `GDAppConfigKey` constants.
    public func getApplicationConfig() -> [String: Any] {
        guard let app = application() else { return [:] }
        let configuration = app.configuration
        var entries: [String: Any] = [
            GDAppConfigKeyServers: configuration.servers.map(GDAppServer.init), GDAppConfigKeyUserId: app.user,
            GDAppConfigKeyInstanceIdentifier: configuration.instanceID,
            GDAppConfigKeyPreventDataLeakageOut: NSNumber(value: configuration.preventsDataLeakageOut),
            GDAppConfigKeyPreventDataLeakageIn: NSNumber(value: configuration.preventsDataLeakageIn),
            GDAppConfigKeyProtectedByPassword: NSNumber(value: configuration.isProtectedByPassword),
            GDAppConfigKeyDetailedLogsOn: NSNumber(value: app.hasDetailedLogs == true),
            GDAppConfigKeyPreventUserDetailedLogs: NSNumber(value: app.hasDetailedLogs == false),
        ]
        entries[GDAppConfigKeyConfig] = configuration.text
        return entries
    }

    /// The settings of the app's policy definition.
    public func getApplicationPolicy() -> [String: Any] {
        application()?.policy.dictionary?.mapValues(\.asObject) ?? [:]
    }

    /// The same as JSON.
    public func getApplicationPolicyString() -> String { application()?.policy.description ?? "{}" }

    /// The app that asks for the password.
    public func getAuthDelegate() -> GDAuthDelegateInfo {
        GDAuthDelegateInfo(application()?.configuration.authenticationDelegate)
    }

    /// Every provider of any service, apps and servers alike.
    public func getServiceProviders() -> [GDServiceProvider] {
        [.application, .server].flatMap { providers(of: nil, version: nil, type: $0) }
    }

    /// The providers of one service, with the user's default first.
    public func getServiceProviders(
        for serviceId: String, andVersion version: String?, andServiceType serviceType: GDServiceType
    ) -> [GDServiceProvider] {
        providers(of: serviceId, version: version, type: serviceType)
    }

    /// Looks an entitlement up, and calls `block` on the callback queue.
    ///
    /// An error's code is 503 where the broker does not answer, and otherwise -1.
    public func getEntitlementVersions(
        for identifier: String, callbackBlock block: @escaping GDGetEntitlementVersionsForBlock
    ) {
        let block = UnsafeTransfer(block)
        runtime.start { [runtime] in
            do {
                let versions = try await runtime.application().entitlementVersions(of: identifier).compactMap(
                    GDVersion.init(string:))
                runtime.post { block.content(versions, nil) }
            } catch {
                let cause = AppKineticsError(wrapping: error)
                let failure = NSError(
                    domain: GDServicesErrorDomain,
                    code: [.brokerUnavailable, .timedOut].contains(cause.code) ? 503 : -1,
                    userInfo: [NSLocalizedDescriptionKey: cause.message])
                runtime.post { block.content(nil, failure) }
            }
        }
    }

    /// Starts a change of password. False where there is none, where one has been started already, or where the app is not
    /// authorized.
    @discardableResult
    public func showPreferenceUI(_ unused: AnyObject? = nil) -> Bool {
        guard let app = application(), app.configuration.isProtectedByPassword else { return false }
        guard !isChangingPassword.withLock({ exchange(&$0, with: true) }) else { return false }
        runtime.start { [isChangingPassword] in
            defer { isChangingPassword.withLock { $0 = false } }
            do {
                try await app.changePassword()
            } catch {
                Log.note("The password was not changed. \(error)")
            }
        }
        return true
    }

    /// Locks the app until it is given an unlock key.
    @discardableResult
    public func executeRemoteLock() -> Bool { perform { try await $0.lockRemotely() } != nil }

    /// Blocks the app, across restarts too, until ``executeUnblock(_:)``.
    public func executeBlock(_ blockId: String, withTitle title: String, withMessage message: String) {
        perform { try await $0.block(id: blockId, message: "\(title): \(message)") }
    }

    /// Lifts one of the app's own blocks.
    public func executeUnblock(_ blockId: String) { perform { try await $0.unblock(id: blockId) } }

    /// Linux only: call it on real input, since the runtime cannot see any.
    public func noteUserActivity() { application()?.noteUserActivity() }

    /// Linux only: call it when the app's window comes back to the front, since policy may ask for the password then.
    public func noteForeground() { application()?.noteForeground() }

    /// Linux only: whether the app may show this screen now. Under the idle lock that takes Bypass Unlock.
    public func mayShow(screen: String) -> Bool {
        let isAllowed = perform { try await $0.checkMayShow(screen: screen) } != nil
        runtime.post { [state] in
            state.change {
                if $0.currentScreen == .unlock {
                    $0.userInterfaceState = isAllowed ? .bypassUnlockInFront : .gdLibraryInFront
                }
            }
        }
        return isAllowed
    }

    private func providers(of service: String?, version: String?, type: GDServiceType) -> [GDServiceProvider] {
        perform { app in
            type == .application
                ? try await app.providers(of: service, version: version).map(GDServiceProvider.init)
                : try await app.serverProviders(of: service, version: version).map(GDServiceProvider.init)
        } ?? []
    }

    private func application(for member: String = #function) -> Application? {
        runtime.logging(member, runtime.application)
    }

    @discardableResult
    private func perform<Success: Sendable>(
        _ member: String = #function, _ work: @escaping @Sendable (Application) async throws -> Success
    ) -> Success? {
        runtime.logging(member) { try runtime.wait { try await work(Runtime.shared.application()) } }
    }
}
