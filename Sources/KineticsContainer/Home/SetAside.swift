import FoundationEssentials
import Glibc
import KineticsModel
import KineticsSystem

/// Data that gives way to other data is never destroyed. It goes to a folder of its own in the data folder.
extension Home {
    private static let setAsidePrefix: String = "set-aside-"

    package func makeSetAsideFolder() throws -> String {
        let day = ISO8601.string(from: Date()).prefix(10)
        let folder = try Files.makeTemporaryFolder(in: data, prefix: "\(Self.setAsidePrefix)\(day)-")
        try Files.syncFolder(data)
        return folder
    }

    /// The copies of an app's container that have been set aside.
    package func setAsideContainers(of bundleID: String) throws -> [String] {
        try Files.list(data).filter { $0.hasPrefix(Self.setAsidePrefix) }
            .map { "\(data)/\($0)/containers/\(bundleID)" }.filter(Files.isPresent)
    }

    /// Makes `containers` in another folder of the data folder, and returns its path.
    ///
    /// Where the home's containers lie on another disk, it is a link to a hidden folder among them, so that moving a
    /// container in or out copies nothing.
    @discardableResult
    package func makeContainersFolder(in folder: String) throws -> String {
        let path = folder + "/containers"
        try Files.makeFolder(containers)
        guard try !Files.isPresent(path) else { return path }
        if try Files.canRename(from: Files.openFolder(containers), to: Files.openFolder(folder)) {
            try Files.makeFolder(path)
        } else {
            let hidden = "." + Path.name(of: folder)
            try Files.makeFolder("\(containers)/\(hidden)")
            try Files.makeLink(path, to: "../containers/\(hidden)")
            try Files.syncFolder(folder)
        }
        return path
    }

    /// Moves every container from one folder to another. After an interruption, doing it again does the rest.
    package static func moveContainers(from source: String, to target: String) throws {
        for name in try Files.list(source) where (try? Identifier.checkBundleID(name)) != nil {
            // An empty folder must not pass for a container that has already arrived.
            rmdir(try "\(target)/\(name)".cString())
            // A folder must be writable to get another parent, and an app can take that permission away.
            if try Files.status("\(source)/\(name)", followLinks: false)?.isFolder == true {
                chmod(try "\(source)/\(name)".cString(), 0o700)
            }
            try FileTree.move("\(source)/\(name)", to: "\(target)/\(name)")
        }
    }
}
