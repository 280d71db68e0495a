import KineticsContainer
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Runs the broker's operations on the whole home, one at a time and never beside a backup or restore.
///
/// A job of many steps is recorded before the first. Each step can be repeated, so a broker that finds the record when
/// it starts does the job again, and nobody sees it half done.
final class Maintenance {
    enum Job: Codable {
        /// The folder is named within the data folder.
        case reset(folder: String)
        case remove(bundleID: String, wipes: Bool)
        case wipe(bundleID: String)
        case withdraw(entitlementID: String, wiping: [String])
    }

    /// Why the job on record could not be finished, while there is one.
    private(set) var obstacle: UnfinishedWork?
    private unowned let broker: Broker
    /// It holds one job at most.
    private let record: Stored<[Job]>
    private var unfinished: Job?
    /// Set where the record may still name a job that is done.
    private var isRecordStale: Bool = false

    init(broker: Broker) throws {
        self.broker = broker
        record = try Stored(RegistryCopy.unfinishedWorkSetting, in: broker.registry, default: [])
        unfinished = record.value.first
    }

    /// The folder of the reset on record, if that is what it is.
    var unfinishedReset: String? {
        guard case .reset(let folder) = unfinished else { return nil }
        return folder
    }

    /// Finishes what the last broker left. This one serves even if that fails.
    func resume() {
        do {
            try finishEarlierWork()
            // Taking the lock clears what an interrupted backup or restore has left.
            _ = try? HomeLock(broker.home, for: .wipe)
        } catch {
            broker.audit.note("\(error)")
        }
    }

    /// Runs `body` with the home to itself, and with no earlier work left undone.
    func exclusively<Result>(_ operation: HomeLock.Operation, _ body: () throws -> Result) throws -> Result {
        let lock = try HomeLock(broker.home, for: operation)
        try finishEarlierWork()
        return try withExtendedLifetime(lock, body)
    }

    /// Call it before anything that a job on record, done later, would undo.
    func finishEarlierWork() throws {
        if try Restoration(home: broker.home).isPending {
            broker.configuration.reload?()
            throw AppKineticsError(.brokerUnavailable, "The broker is finishing a restore. Try again.")
        }
        if let unfinished { try finish(unfinished) }
        if isRecordStale { try clearRecord() }
    }

    func perform(_ job: Job) throws {
        try finishEarlierWork()
        unfinished = job
        // A wipe must work on a disk that has no room even for this.
        try? broker.registry.usingReserve { try record.update { $0 = [job] } }
        try finish(job)
    }

    /// Takes over the restore that a command has prepared, so that it is finished whatever becomes of the command.
    func commitRestore() throws {
        // If the command has gone, the lock is free, and what it prepared is not wanted.
        guard try HomeLock.holder(of: broker.home)?.operation == .restore, let reload = broker.configuration.reload
        else {
            throw AppKineticsError(.notAllowed, "No restore has been prepared for this broker.")
        }
        try finishEarlierWork()
        let restoration = Restoration(home: broker.home)
        defer { if (try? restoration.isPending) != false { reload() } }
        try restoration.commit()
    }

    private func finish(_ job: Job) throws {
        defer { broker.stateChanged() }
        let steps = MaintenanceSteps(broker: broker)
        let leftover: (any Error)?
        do {
            leftover = try steps.run(job)
        } catch {
            let error = AppKineticsError(wrapping: error)
            let cause = "\(job.subject) is not finished. \(error.message)"
            obstacle = UnfinishedWork(cause: cause, fix: job.command)
            throw AppKineticsError(error.code, "\(cause)\nOnce that is mended, finish it with: \(job.command)")
        }
        unfinished = nil
        obstacle = nil
        isRecordStale = true
        // The job is done either way, and nothing that it could undo happens before the record is cleared.
        try? clearRecord()
        if let leftover { throw leftover }
    }

    private func clearRecord() throws {
        try broker.registry.usingReserve { try record.update { $0 = [] } }
        isRecordStale = false
    }
}

extension Maintenance.Job {
    fileprivate var subject: String {
        switch self {
        case .reset: "The reset"
        case .remove(let bundleID, _): "The removal of \(bundleID)"
        case .wipe(let bundleID): "The wipe of \(bundleID)"
        case .withdraw(let id, _): "The withdrawal of \(id)"
        }
    }

    fileprivate var command: String {
        switch self {
        case .reset: "appkinetics reset"
        case .remove(let bundleID, let wipes): "appkinetics app remove \(bundleID)\(wipes ? " --wipe" : "")"
        case .wipe(let bundleID): "appkinetics app wipe \(bundleID)"
        case .withdraw(let id, _): "appkinetics entitlement withdraw \(id.shellWord)"
        }
    }
}
