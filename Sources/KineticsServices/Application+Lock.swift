import AppKinetics

extension Application {
    /// Throws while the apps are locked or this one is blocked. It asks the broker, since a request on a lane can overtake
    /// the news of a lock.
    func checkIsInUse() async throws {
        do {
            try await checkMayShow(screen: "service")
        } catch let error as AppKineticsError where error.code == .locked {
            throw AppKineticsError(.locked, "The apps are locked. Give the password with: appkinetics unlock")
        }
    }
}
