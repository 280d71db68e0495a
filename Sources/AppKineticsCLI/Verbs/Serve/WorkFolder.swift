import KineticsSystem

/// This process's private folder on a tmpfs. Should the process be killed, the broker removes it.
struct WorkFolder: Sendable {
    private let path: String

    init(home: Home) throws {
        let volatile = try home.volatileFolder()
        path = ProcessID.current.map { Home.workFolder(of: $0, in: volatile) } ?? volatile + "/work/unknown"
    }

    /// Runs `body` with a new folder, and removes that afterwards.
    func withFolder<Result>(_ body: (String) async throws -> Result) async throws -> Result {
        try Files.makeFolder(path)
        let folder = try Files.makeTemporaryFolder(in: path, prefix: "")
        do {
            let result = try await body(folder)
            try await Workers.run { _ in try Files.remove(folder) }
            return result
        } catch {
            try? await Workers.run { _ in try Files.remove(folder) }
            throw error
        }
    }

    func remove() { try? Files.remove(path) }
}
