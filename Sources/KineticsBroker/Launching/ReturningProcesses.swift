import KineticsSystem

/// The providers and delegates of the last broker. They are about to reconnect, and must not be launched a second time.
final class ReturningProcesses {
    /// Reports the app of a process that has come back, or has been given up.
    let changes: Changes<String> = Changes()
    /// Reports that one has been given up.
    let losses: Changes<Void> = Changes()
    private var absences: [String: [ProcessID: Absence]] = [:]

    init(_ survivors: [(bundleID: String, process: ProcessID)], clients: Clients, on host: any ProcessWatching) {
        for (bundleID, process) in survivors {
            absences[bundleID, default: [:]][process] = Absence(of: process, on: host) { [unowned self] in
                losses.report(())
                endWait(for: process, of: bundleID)
            }
        }
        clients.changes.subscribe(self) { returning, change in
            guard case .announced(let connection) = change else { return }
            returning.endWait(for: connection.process, of: change.bundleID)
        }
    }

    func stop() { absences = [:] }

    func includes(_ bundleID: String) -> Bool { absences[bundleID]?.isEmpty == false }

    private func endWait(for process: ProcessID, of bundleID: String) {
        if absences[bundleID]?.removeValue(forKey: process) != nil { changes.report(bundleID) }
    }
}
