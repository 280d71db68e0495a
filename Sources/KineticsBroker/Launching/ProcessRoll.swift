import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Lists the serving processes in the volatile folder for the next broker, and removes what ended ones have left there.
/// Losing the list costs a second launch.
final class ProcessRoll {
    private let volatileFolder: String
    private let registry: Registry
    private let delegation: Delegation
    private let clients: Clients
    private var listed: Set<Endpoint> = []

    init(
        volatileFolder: String, registry: Registry, delegation: Delegation, clients: Clients,
        returning: ReturningProcesses
    ) {
        self.volatileFolder = volatileFolder
        self.registry = registry
        self.delegation = delegation
        self.clients = clients
        try? Files.makeFolder(Self.folder(in: volatileFolder))
        clients.changes.subscribe(self) { $0.apply($1) }
        returning.losses.subscribe(self) { _, _ in Workers.submit { Self.sweep(volatileFolder, includingStrays: false) }
        }
    }

    /// Those on the last broker's list that still run. It blocks.
    static func survivors(in volatileFolder: String) -> [(bundleID: String, process: ProcessID)] {
        sweep(volatileFolder, includingStrays: true)
        let folder = folder(in: volatileFolder)
        return ((try? Files.list(folder)) ?? []).compactMap { name in
            guard let process = ProcessID(fileName: name),
                let bundleID = try? Files.read("\(folder)/\(name)", limit: Identifier.maximumLength)
            else { return nil }
            return (String(decoding: bundleID, as: UTF8.self), process)
        }
    }

    private func apply(_ change: Clients.Change) {
        switch change {
        case .announced(let connection):
            guard let endpoint = connection.endpoint else { return }
            let isDelegate = connection.presence.isResident && delegation.isDelegate(connection)
            set(endpoint, isListed: isDelegate || connection.isServing(registry.apps[endpoint.bundleID]))
        case .departed(_, let endpoint):
            set(endpoint, isListed: false)
            if !clients.connections(from: endpoint.process).contains(where: { $0.bundleID == endpoint.bundleID }) {
                removeWorkFolder(of: endpoint.process)
            }
        }
    }

    private func set(_ endpoint: Endpoint, isListed: Bool) {
        let path = "\(Self.folder(in: volatileFolder))/\(endpoint.process.fileName)-\(endpoint.instance.bytes.hex)"
        if !isListed {
            listed.remove(endpoint)
            try? Files.remove(path)
        } else if listed.insert(endpoint).inserted {
            try? Files.replace(path, with: Array(endpoint.bundleID.utf8))
        }
    }

    private func removeWorkFolder(of process: ProcessID) {
        // The process named the folder after its start, which it may have hidden from this broker.
        let parent = Path.parent(of: Home.workFolder(of: process, in: volatileFolder))
        for name in (try? Files.list(parent)) ?? [] where ProcessID(fileName: name) == process {
            Workers.submit { try? Files.remove("\(parent)/\(name)") }
        }
    }

    private static func folder(in volatileFolder: String) -> String { volatileFolder + "/serving" }

    /// Removes the entries and plain files of processes that ended while no broker saw it.
    ///
    /// While the broker serves, a name that is no process's may be that of an entry which is being written.
    private static func sweep(_ volatileFolder: String, includingStrays: Bool) {
        for parent in [folder(in: volatileFolder), volatileFolder + "/work"] {
            for name in (try? Files.list(parent)) ?? [] {
                let isLeftOver = ProcessID(fileName: name).map { !$0.isRunning } ?? includingStrays
                if isLeftOver { try? Files.remove("\(parent)/\(name)") }
            }
        }
    }
}
