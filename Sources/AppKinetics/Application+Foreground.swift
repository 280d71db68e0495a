import KineticsCatalog
import KineticsProtocol

extension Application {
    /// Asks another app to come to the front, launching it if need be. It gets a ``Event/Kind/foregroundRequested`` event.
    public func bringToFront(_ address: String, activationToken: String? = nil) async throws {
        let raise = ForegroundService.raise
        try await send(
            address, service: raise.service, method: raise.method,
            foreground: activationToken.map(Foreground.receiver) ?? .receiver)
    }

    /// The front request: a provider that needs the screen asks its consumer, which has it, to hand it over.
    ///
    /// The consumer gets a ``Event/Kind/frontRequest`` event, and grants it with ``bringToFront(_:activationToken:)``.
    public func requestFront(from address: String) async throws {
        try await send(
            address, service: ForegroundService.frontRequest.service, method: ForegroundService.frontRequest.method)
    }

    /// Delivers a URL to the app that owns its scheme, launching it if need be. It gets an ``Event/Kind/openURL`` event.
    public func open(_ url: String, activationToken: String? = nil) async throws {
        let open = ForegroundService.openURL
        try await send(
            URLScheme.of(url: url) + ":", service: open.service, method: open.method, params: ["url": .string(url)],
            foreground: activationToken.map(Foreground.receiver) ?? .receiver)
    }
}
