import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The serving processes, listed in the volatile folder for the next broker. Losing the list costs a second launch.
final class ProcessRoll {
    private let volatileFolder: String
    private let folder: String
    private var listed: Set<Endpoint> = []

    init(volatileFolder: String) {
        self.volatileFolder = volatileFolder
        folder = volatileFolder + "/serving"
        try? Files.makeFolder(folder)
    }

    func set(_ endpoint: Endpoint, isListed: Bool) {
        let path = "\(folder)/\(endpoint.process.fileName)-\(endpoint.instance.bytes.hex)"
        if isListed, listed.insert(endpoint).inserted {
            try? Files.replace(path, with: Array(endpoint.bundleID.utf8))
        } else if !isListed {
            listed.remove(endpoint)
            try? Files.remove(path)
        }
    }

    /// Those on the last broker's list that still run.
    func survivors() -> [(bundleID: String, process: ProcessID)] {
        sweep()
        return ((try? Files.list(folder)) ?? []).compactMap { name in
            guard let process = ProcessID(fileName: name),
                let bundleID = try? Files.read("\(folder)/\(name)", limit: Identifier.maximumLength)
            else { return nil }
            return (String(decoding: bundleID, as: UTF8.self), process)
        }
    }

    /// Removes the entries and plain files of processes that ended while no broker saw it.
    func sweep() {
        for parent in [folder, volatileFolder + "/work"] {
            for name in (try? Files.list(parent)) ?? [] where ProcessID(fileName: name)?.isRunning != true {
                try? Files.remove("\(parent)/\(name)")
            }
        }
    }

    func removeWorkFolder(of process: ProcessID) {
        // The process named the folder after its start, which it may have hidden from this broker.
        let parent = Path.parent(of: Home.workFolder(of: process, in: volatileFolder))
        for name in (try? Files.list(parent)) ?? [] where ProcessID(fileName: name) == process {
            Workers.submit { try? Files.remove("\(parent)/\(name)") }
        }
    }
}
