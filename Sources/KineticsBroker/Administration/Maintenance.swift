import KineticsContainer
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Runs the broker's operations on the whole home, one at a time and never beside a backup or restore.
///
/// A job of many steps is recorded before the first. Each step can be repeated, so a broker that finds the record when
/// it starts does the job again. A wipe gives up its turn while it deletes files, and only changes that it bears on
/// wait for it. Call the async methods within a turn to change the home.
final class Maintenance {
    private enum State {
        case idle
        case running(MaintenanceJob)
        /// It is on record, and the last broker left it or a step has failed.
        case unfinished(MaintenanceJob, obstacle: UnfinishedWork?)
        /// The record may still name a job that is done.
        case done
    }

    private static let waitingStep: Duration = .milliseconds(10)

    private let home: Home
    private let reload: (@Sendable () -> Void)?
    private let steps: MaintenanceSteps
    private let turns: Turns
    private let disk: Disk
    private let loop: EventLoop
    /// It holds one job at most.
    private let record: Stored<[MaintenanceJob]>
    private var state: State

    init(steps: MaintenanceSteps, database: Database, reload: (@Sendable () -> Void)?, on loop: EventLoop) throws {
        self.steps = steps
        self.reload = reload
        self.loop = loop
        home = steps.home
        turns = steps.turns
        disk = database.disk
        record = try Stored(RegistryCopy.unfinishedWorkSetting, in: database, default: [])
        state = record.value.first.map { .unfinished($0, obstacle: nil) } ?? .idle
    }

    /// Why the job on record could not be finished, while there is one.
    var obstacle: UnfinishedWork? {
        if case .unfinished(_, let obstacle) = state { obstacle } else { nil }
    }

    /// Finishes what the last broker left.
    func resume() async throws {
        try await finishWork(on: .wholeHome)
        // Taking the lock clears what an interrupted backup or restore has left.
        try? await disk.run { [home] in try HomeLock(home, for: .wipe).release() }
    }

    /// Call it before anything that a job on record, done later, would undo.
    func finishWork(on subject: MaintenanceJob.Subject) async throws {
        try await waitForRunningJob(on: subject)
        if try await disk.run({ [home] in try Restoration(home: home).isPending }) {
            reload?()
            throw AppKineticsError(.brokerUnavailable, "The broker is finishing a restore. Try again.")
        }
        if case .unfinished(let job, _) = state { try await finish(job) }
        if case .done = state { try await clearRecord() }
    }

    /// Runs `body` with the home to itself, and with no earlier work left undone.
    func exclusively<Result>(_ operation: HomeLock.Operation, _ body: () async throws -> Result) async throws -> Result
    {
        let lock = try await disk.run { [home] in try HomeLock(home, for: operation) }
        defer { lock.release() }
        try await finishWork(on: .wholeHome)
        return try await body()
    }

    /// Runs a job that destroys containers, unless one of them is out of reach.
    func wipe(_ job: MaintenanceJob) async throws {
        try await exclusively(.wipe) {
            for bundleID in job.wipedApps { try await steps.checkIsReachable(bundleID) }
            try await perform(job)
        }
    }

    /// Removes an app, and keeps its container.
    func unregister(_ bundleID: String) async throws {
        try await finishWork(on: .wholeHome)
        try await perform(.remove(bundleID: bundleID, wipes: false))
    }

    /// Returns where the old data went.
    func reset() async throws -> String {
        if case .unfinished(.reset(let folder), _) = state {
            return try await exclusively(.reset) { "\(home.data)/\(folder)" }
        }
        return try await exclusively(.reset) {
            let folder = try await disk.write { [home] in
                try Files.checkIsNoBrokenLink(home.containers)
                return try home.makeSetAsideFolder()
            }
            try await perform(.reset(folder: Path.name(of: folder)))
            return folder
        }
    }

    /// Takes over the restore that a command has prepared, so that it is finished whatever becomes of the command.
    func commitRestore() async throws {
        // If the command has gone, the lock is free, and what it prepared is not wanted.
        let holder = try await disk.run { [home] in try HomeLock.holder(of: home) }
        guard holder?.operation == .restore, let reload else {
            throw AppKineticsError(.notAllowed, "No restore has been prepared for this broker.")
        }
        try await finishWork(on: .wholeHome)
        let restoration = Restoration(home: home)
        do {
            try await disk.write { try restoration.commit() }
        } catch {
            if (try? await disk.run { try restoration.isPending }) != false { reload() }
            throw error
        }
        reload()
    }

    /// The next broker must not start beside a wipe of this one's.
    func reloadWhenIdle() async throws {
        try await waitForRunningJob(on: .wholeHome)
        reload?()
    }

    /// For a change that needs no earlier work finished, but that the rest of a running job would undo.
    func waitForRunningJob(on subject: MaintenanceJob.Subject) async throws {
        let deadline = Instant.now + Limits.wipeInTheWay
        while case .running(let job) = state, job.bears(on: subject) {
            guard Instant.now < deadline else { throw HomeLock.refusal("\(job.title) is running.") }
            try await turns.stepAside { try await loop.sleep(for: Self.waitingStep) }
        }
    }

    private func perform(_ job: MaintenanceJob) async throws {
        // A wipe must work on a disk that has no room even for this.
        try? await record.set([job], usingReserve: true)
        try await finish(job)
    }

    private func finish(_ job: MaintenanceJob) async throws {
        state = .running(job)
        let leftover: (any Error)?
        do {
            leftover = try await steps.run(job)
        } catch {
            let error = AppKineticsError(wrapping: error)
            let cause = "\(job.title) is not finished. \(error.message)"
            state = .unfinished(job, obstacle: UnfinishedWork(cause: cause, fix: job.command))
            throw AppKineticsError(error.code, "\(cause)\nOnce that is mended, finish it with: \(job.command)")
        }
        state = .done
        // The job is done either way, and nothing that it could undo happens before the record is cleared.
        try? await clearRecord()
        if let leftover { throw leftover }
    }

    private func clearRecord() async throws {
        try await record.set([], usingReserve: true)
        state = .idle
    }
}
