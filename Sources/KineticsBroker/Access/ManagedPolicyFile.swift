import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The administrator's policy file: reading it, and noticing when it may have changed.
final class ManagedPolicyFile {
    static let path: String = "/etc/appkinetics/policy.json"
    /// Lets an editor finish saving.
    private static let settling: Duration = .milliseconds(100)
    private static let pollWithoutInotify: Duration = .seconds(5)

    private let loop: EventLoop
    private var folderWatch: Watch?
    private var alarm: Alarm?

    /// A change that is made after this returns is reported, so read the file afterwards.
    init(on loop: EventLoop, onChange: @escaping () -> Void) {
        self.loop = loop
        alarm = Alarm(on: loop) { [unowned self] in
            watchFolder()
            onChange()
        }
        watchFolder()
    }

    func stop() {
        alarm.take()?.cancel()
        folderWatch = nil
    }

    /// The settings that it holds, or none where there is no file. It blocks.
    static func read() -> Result<[String: Value], any Error> {
        Result { try Document.reading(path, settings) }
    }

    private func watchFolder() {
        let folder = Path.parent(of: Self.path)
        let watched = Files.exists(folder) ? folder : Path.parent(of: folder)
        folderWatch = try? Watch.folders(.events(ofFolders: [watched]), on: loop) { [unowned self] in
            alarm?.set(noLaterThan: .now + Self.settling)
        }
        if folderWatch == nil { alarm?.set(after: Self.pollWithoutInotify) }
    }

    private static func settings() throws -> [String: Value] {
        guard try Files.status(path) != nil else { return [:] }
        let file = try Files.openRegularFile(path)
        let status = try file.status().raw
        guard status.st_uid == 0, status.st_mode & 0o022 == 0 else {
            throw AppKineticsError(
                .permissionDenied,
                "Only root may own and write it. Run: sudo chown root \(path); sudo chmod 644 \(path)")
        }
        let document = try Document.json(file.readToEnd(limit: Limits.documentBytes), source: path)
        _ = try Policy(document)
        return try Fields(document).entries.filter { $0.value != .null }
    }
}
