import KineticsContainer
import KineticsProtocol
import KineticsSystem

/// The broker says where a home's data is. A client's own environment counts only for finding the sockets.
extension Home {
    /// A broker of release 0.1.0 names no folder, and a sandbox may show the container at another path.
    package func served(by welcome: Welcome) -> Home {
        guard let folder = welcome.dataFolder.map({ String(native: $0) }), folder != data, Files.exists(folder) else {
            return self
        }
        return with(dataFolder: folder)
    }

    /// Moves the containers that release 0.1.0 left in this home's own data folder, if that is not the broker's.
    package func bringContainersOver(to welcome: Welcome, on loop: EventLoop, say: @escaping @Sendable (String) -> Void)
        async throws
    {
        let served = served(by: welcome)
        let relocation = Relocation(from: self, to: served, brokerKey: welcome.brokerKey)
        guard served.data != data, try !relocation.strays().isEmpty else { return }
        let lock = try await HomeLock.take(served, for: .relocation, on: loop, onWait: say)
        defer { withExtendedLifetime(lock) {} }
        try await Workers.run { _ in try relocation.run(say: say) }
    }
}
