import KineticsSystem

/// A program that `app supervise` runs. It is on record in the volatile folder, so that `app stop` finds one that is not
/// connected to the broker.
struct SupervisedProgram {
    /// It leads a process group.
    let process: ProcessID
    let supervisor: ProcessID

    /// Those of an app that still run. It removes the records of the others.
    static func all(of bundleID: String, in volatileFolder: String) -> [SupervisedProgram] {
        let folder = folder(of: bundleID, in: volatileFolder)
        return ((try? Files.list(folder)) ?? []).compactMap { name in
            let parts = name.fields(separatedBy: "+").compactMap(ProcessID.init(fileName:))
            guard parts.count == 2 else { return nil }
            guard parts[1].isRunning else {
                try? Files.remove("\(folder)/\(name)")
                return nil
            }
            return SupervisedProgram(process: parts[0], supervisor: parts[1])
        }
    }

    /// Returns the path of the record.
    func record(for bundleID: String, in volatileFolder: String) throws -> String {
        // A supervisor that was killed has left its record.
        _ = Self.all(of: bundleID, in: volatileFolder)
        let path = "\(Self.folder(of: bundleID, in: volatileFolder))/\(process.fileName)+\(supervisor.fileName)"
        try Files.makeFolder(path)
        return path
    }

    private static func folder(of bundleID: String, in volatileFolder: String) -> String {
        "\(volatileFolder)/supervised/\(bundleID)"
    }
}
