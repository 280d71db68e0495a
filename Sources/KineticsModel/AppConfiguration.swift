/// What policy tells an app about itself and its user.
public struct AppConfiguration: Codable, Hashable, Sendable {
    /// The free text that the `appConfig` policy gives this app.
    public package(set) var text: String?
    /// The app's servers, best first.
    public package(set) var servers: [AppServer] = []
    /// Whether data must not leave the container. The library refuses to export files; the rest is up to the app.
    public package(set) var preventsDataLeakageOut: Bool = false
    /// Whether data must not come in from outside. The library refuses to import files; the rest is up to the app.
    public package(set) var preventsDataLeakageIn: Bool = false
    /// False under a no-password policy.
    public package(set) var isProtectedByPassword: Bool = true
    /// Names this container. It stays the same through upgrades, and changes after a wipe.
    public package(set) var instanceID: String = ""
    /// The app that asks for the password, or nil where the built-in agent does.
    public package(set) var authenticationDelegate: ServiceProvider?

    package init() {}
}
