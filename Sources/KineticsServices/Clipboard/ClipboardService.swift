import AppKinetics
import FoundationEssentials
import KineticsProtocol
import KineticsSystem

/// Answers the service `org.appkinetics.clipboard`. The content is only ever in memory.
package actor ClipboardService {
    package typealias PolicyLookUp = @Sendable (_ bundleID: String) async throws -> Value

    private struct Copy {
        let data: Data
        /// It is void once that has changed.
        let lockEpoch: Int?
        let isOnDesktop: Bool
        /// What the desktop's clipboard held just afterwards. Anything else there is newer.
        let desktop: DesktopClipboard.Content?
    }

    package static let tooLarge: AppKineticsError = AppKineticsError(
        .limitExceeded, "The clipboard holds \(Limits.clipboardBytes.byteSize) at most. Send more as an attachment.")

    /// The setting that exempts an app from the data leakage policy. BlackBerry's guide spells it in both ways.
    private static let exemptions: [String] = ["Access", "Acess"].map {
        "blackberry.security.EnableNativePasteboard" + $0
    }

    private let app: Application
    private let policyOf: PolicyLookUp
    private let desktop: DesktopClipboard? = DesktopClipboard()
    private var latest: Copy?
    /// Each operation waits for the one before, since it may have to wait for the desktop halfway.
    private var lastOperation: Task<Value, any Error>?

    /// `policyOf` gives the settings of another app's policy definition.
    package init(as app: Application, policyOf: @escaping PolicyLookUp) {
        self.app = app
        self.policyOf = policyOf
    }

    /// Returns when the app is closed.
    package func serve() async throws {
        try await app.provide(app.bundleID) { [self] request in
            Reply(params: try await inTurn { try await self.answer(request) })
        }
        for await event in app.events where event.kind == .notAuthorized {
            _ = try await inTurn {
                await self.forgetIfLocked()
                return .null
            }
        }
        // Nobody would be there to do it at the next lock.
        _ = try await inTurn {
            await self.takeBackFromDesktop()
            return .null
        }
        try await app.waitUntilClosed()
    }

    private func inTurn(_ operation: @escaping @Sendable () async throws -> Value) async throws -> Value {
        let task = Task(executorPreference: app.executor) { [earlier = lastOperation] in
            _ = await earlier?.result
            return try await operation()
        }
        lastOperation = task
        // The result of a paste must not stay in memory beyond a lock.
        defer { if lastOperation == task { lastOperation = nil } }
        return try await task.value
    }

    private func answer(_ request: Request) async throws -> Value {
        try await app.checkIsInUse()
        let epoch = app.lockEpoch
        await forgetIfLocked()
        let result = try await carryOut(request, in: epoch)
        // A lock may have come while the desktop was being waited for.
        guard app.lockEpoch == epoch, app.restriction == nil else {
            await takeBackFromDesktop()
            latest = nil
            throw AppKineticsError(
                .locked, "The apps have just been locked. Give the password with: appkinetics unlock")
        }
        return result
    }

    private func carryOut(_ request: Request, in epoch: Int?) async throws -> Value {
        switch request.method {
        case "copy":
            guard let data = request.params["data"]?.bytes else {
                throw AppKineticsError(.invalidParams, "copy needs data.")
            }
            guard data.count <= Limits.clipboardBytes else { throw Self.tooLarge }
            let isShared =
                request.params["private"] == true
                ? false : try await mayExchange(request.sender, isPrevented: app.configuration.preventsDataLeakageOut)
            return [
                "desktop": .bool(await replace(with: data, onDesktopToo: isShared && app.lockEpoch == epoch, in: epoch))
            ]
        case "paste": return try await paste(for: request.sender)
        case "clear":
            await replace(with: Data(), onDesktopToo: false, in: epoch)
            return .null
        default: throw request.methodNotFound
        }
    }

    /// Returns whether the desktop has it.
    @discardableResult
    private func replace(with data: Data, onDesktopToo isShared: Bool, in epoch: Int?) async -> Bool {
        let isOnDesktop = isShared ? await desktop?.write(data) == true : false
        if !isOnDesktop { await takeBackFromDesktop() }
        latest = Copy(data: data, lockEpoch: epoch, isOnDesktop: isOnDesktop, desktop: await desktop?.read())
        return isOnDesktop
    }

    private func paste(for sender: String) async throws -> Value {
        if try await mayExchange(sender, isPrevented: app.configuration.preventsDataLeakageIn),
            let content = await desktop?.read(), content != latest?.desktop
        {
            guard content != .tooLarge else {
                throw AppKineticsError(
                    .limitExceeded,
                    "The desktop's clipboard holds over \(Limits.clipboardBytes.byteSize). Copy something smaller.")
            }
            if case .bytes(let data) = content { return ["data": .bytes(data), "desktop": true] }
        }
        return ["data": .bytes(latest?.data ?? Data()), "desktop": false]
    }

    private func forgetIfLocked() async {
        // A lock that comes during a block raises no event, so a block counts as one.
        guard let latest, latest.lockEpoch != app.lockEpoch || app.restriction != nil else { return }
        await takeBackFromDesktop()
        self.latest = nil
    }

    /// What the person has copied there since is left alone.
    private func takeBackFromDesktop() async {
        guard let desktop, let latest, latest.isOnDesktop else { return }
        guard [.bytes(latest.data), .unknown].contains(await desktop.read()) else { return }
        _ = await desktop.write(Data())
    }

    private func mayExchange(_ sender: String, isPrevented: Bool) async throws -> Bool {
        guard desktop != nil else { return false }
        guard isPrevented else { return true }
        let settings = try await policyOf(sender)
        let sections = [settings] + (settings.dictionary ?? [:]).values
        return sections.contains { section in Self.exemptions.contains { section[$0] == true } }
    }
}
