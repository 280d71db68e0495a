// swift-format-ignore-file: AlwaysUseLowerCamelCase

import AppKinetics
import KineticsSystem

/// How far an upload of logs has got.
public enum GDLogUploadState: Int, Sendable {
    case notStarted, inProgress, suspended, resumed, cancelled, abandoned, completed
}

extension Notification.Name {
    /// Linux only: ``GDLogManager/uploadState`` has changed.
    public static let GDLogUploadStateChange: Notification.Name = Notification.Name(
        "GDLogUploadStateChangeNotification")
}

/// Detailed logs, and a file for a bug report.
///
/// There is no server, so an upload saves what `appkinetics doctor --report` makes at ``reportPath``, for the user to
/// send. Where policy has turned detailed logs off, nothing can be started.
public final class GDLogManager: NSObject, Sendable {
    private struct Upload {
        var state: GDLogUploadState = .notStarted
        var task: Task<Void, Never>?
        /// Set while it is suspended.
        var resumption: Promise<Void>?
        var size: Int = 0
        var path: String?

        var isRunning: Bool { state == .inProgress || state == .resumed }
        var isSuspended: Bool { state == .suspended }
        var isUnderWay: Bool { isRunning || isSuspended }
        var isOver: Bool { !isUnderWay }
    }

    private static let shared: GDLogManager = GDLogManager()
    private static let largestReport: Int = 64 << 20

    private let runtime: Runtime = .shared
    private let upload: Guarded<Upload> = Guarded(Upload())

    private override init() {}

    /// The one log manager.
    public static func sharedInstance() -> GDLogManager { shared }

    /// Each change is followed by a `GDLogUploadStateChange` notification.
    public var uploadState: GDLogUploadState { upload.value.state }
    /// The report's size, once it has been collected.
    public var uploadBytesTotal: UInt64 { UInt64(upload.value.size) }
    /// The same, once it has been saved.
    public var uploadBytesSent: UInt64 { upload.withLock { $0.path == nil ? 0 : UInt64($0.size) } }
    /// Linux only: where a completed upload has saved the report.
    public var reportPath: String? { upload.value.path }

    private var isAllowed: Bool {
        runtime.logging("GDLogManager", runtime.application).map { $0.hasDetailedLogs != false } ?? false
    }

    /// Logs each request and event for so many seconds, without parameters or file names.
    @discardableResult
    public func detailedLogging(for duration: TimeInterval) -> Bool {
        guard isAllowed, duration >= 0 else { return false }
        runtime.endOfDetailedLogs.withLock { $0 = Date(timeIntervalSinceNow: duration) }
        return true
    }

    /// Starts to collect a report. False where one is under way.
    @discardableResult
    public func startUpload() -> Bool {
        guard isAllowed else { return false }
        return change(where: \.isOver) { upload in
            upload = Upload(state: .inProgress)
            upload.task = runtime.start { await self.collect() }
        }
    }

    /// Saves no report. False where none is under way.
    @discardableResult
    public func cancelUpload() -> Bool {
        change(where: \.isUnderWay) { upload in
            upload.state = .cancelled
            upload.task?.cancel()
        }
    }

    /// Holds the report back until ``resumeUpload()``.
    @discardableResult
    public func suspendUpload() -> Bool {
        change(where: \.isRunning) { upload in
            upload.state = .suspended
            upload.resumption = Promise()
        }
    }

    /// False where it is not suspended.
    @discardableResult
    public func resumeUpload() -> Bool {
        change(where: \.isSuspended) { upload in
            upload.state = .resumed
            upload.resumption.take()?.succeed(())
        }
    }

    private func collect() async {
        // A cancelled upload may have been followed by another, which this task must leave alone.
        let isWanted = { (_: Upload) in !Task.isCancelled }
        do {
            let report = try await Self.report()
            upload.withLock { if !Task.isCancelled { $0.size = report.count } }
            while let resumption = upload.value.resumption { try await resumption.value }
            let path = try await Workers.run { _ in try Self.save(report) }
            let isKept = change(where: isWanted) { upload in
                upload.state = .completed
                upload.path = path
            }
            if !isKept { try Files.remove(Path.parent(of: path)) }
        } catch {
            let isAbandoned = change(where: isWanted) { $0.state = .abandoned }
            if isAbandoned { Log.note("No report was saved. \(error)") }
        }
    }

    private static func report() async throws -> [UInt8] {
        guard let program = Path.program(named: "appkinetics") else {
            throw AppKineticsError(.fileNotFound, "The appkinetics program is not on the PATH. Add its folder.")
        }
        let outcome = try await Command([program, "doctor", "--report", "-"]).run(
            on: EventLoop.shared(), outputLimit: largestReport)
        guard outcome.status == .exited(0), let report = outcome.output else {
            throw AppKineticsError(.general, "doctor --report \(outcome.status). \(outcome.errors.trimmed)")
        }
        return report
    }

    private static func save(_ report: [UInt8]) throws -> String {
        let path = try Files.makeTemporaryFolder(prefix: "appkinetics-report-") + "/report.json"
        try Files.replace(path, with: report)
        return path
    }

    /// Returns whether the condition held.
    private func change(where holds: (Upload) -> Bool, _ body: (inout Upload) -> Void) -> Bool {
        upload.withLock { upload in
            guard holds(upload) else { return false }
            body(&upload)
            runtime.post { NotificationCenter.default.post(name: .GDLogUploadStateChange, object: self) }
            return true
        }
    }
}
