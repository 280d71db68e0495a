import FoundationEssentials
import Glibc
import KineticsModel
import KineticsSystem

/// Brings containers into the broker's data folder from the one that a client's own `XDG_DATA_HOME` names, where
/// release 0.1.0 put them. A link stays behind, so that apps which were built with that release still find theirs.
package struct Relocation: Sendable {
    private let own: Home
    private let served: Home
    private let brokerKey: Data

    package init(from own: Home, to served: Home, brokerKey: Data) {
        self.own = own
        self.served = served
        self.brokerKey = brokerKey
    }

    /// The containers in the client's folder that were activated with this broker.
    package func strays() throws -> [String] {
        // A folder with a registry is another home, or a copy of this one.
        guard try !Files.isPresent(own.registry), try !Self.isSame(own.containers, as: served.containers) else {
            return []
        }
        return try own.containerNames().filter { name in
            try !Self.isSame(own.container(of: name), as: served.container(of: name))
                && (try? Container(bundleID: name, in: own).identity())?.brokerKey == brokerKey
        }
    }

    /// Call it under the home's lock. `say` hears of each container that moves.
    package func run(say: (String) -> Void) throws {
        let names = try strays()
        for name in names {
            if try makeWay(for: name, say: say) {
                try bringOver(name)
                say(
                    "Brought the container of \(name) over from \(own.data.quoted) to the broker's \(served.data.quoted)."
                )
            }
            try Files.makeLink(own.container(of: name), to: served.container(of: name))
        }
        // With one link for the whole folder, what an older app activates later lands in the right place too.
        guard !names.isEmpty, try Files.list(own.containers).allSatisfy(leadsToServed) else { return }
        try Files.remove(own.containers)
        try Files.makeLink(own.containers, to: served.containers)
    }

    /// An app that was activated from both folders has two containers. The broker knows the keys of the later one, and
    /// the other is set aside. False where that is the client's.
    private func makeWay(for name: String, say: (String) -> Void) throws -> Bool {
        let target = served.container(of: name)
        rmdir(try target.cString())
        guard try Files.isPresent(target) else { return true }
        let isOwnLater = try activationTime(of: name, in: own) > activationTime(of: name, in: served)
        let place = try served.makeContainersFolder(in: served.makeSetAsideFolder()) + "/" + name
        try FileTree.move(isOwnLater ? target : own.container(of: name), to: place)
        say(
            "\(name) had a container in both \(own.data.quoted) and \(served.data.quoted). The older is now \(place.quoted)."
        )
        return isOwnLater
    }

    /// The app may be running, so its files are never copied. Across disks the broker's folder gets a link.
    private func bringOver(_ name: String) throws {
        let source = own.container(of: name)
        let target = served.container(of: name)
        if try Files.canRename(from: Files.openFolder(own.containers), to: Files.openFolder(served.containers)) {
            return try FileTree.move(source, to: target)
        }
        let kept = "\(own.data)/linked-containers/\(name)"
        // The link comes first, and an interrupted run has left it. Until the move, the next run finds the source.
        if (try? Files.readLink(target)) != kept {
            guard try !Files.isPresent(kept) else { throw AppKineticsError(errno: EEXIST, "make \(kept.quoted)") }
            try Files.makeFolder(Path.parent(of: kept))
            try Files.makeLink(target, to: kept)
            try Files.syncFolder(served.containers)
        }
        try FileTree.move(source, to: kept)
    }

    private func leadsToServed(_ name: String) -> Bool {
        (try? Files.readLink(own.container(of: name))) == served.container(of: name)
    }

    /// Each activation writes the identity anew.
    private func activationTime(of name: String, in home: Home) throws -> (Int, Int) {
        let time = try Files.status(home.container(of: name) + "/identity")?.raw.st_mtim
        return (time?.tv_sec ?? 0, time?.tv_nsec ?? 0)
    }

    private static func isSame(_ path: String, as other: String) throws -> Bool {
        guard let first = try Files.status(path), let second = try Files.status(other) else { return false }
        return first.isSameFile(as: second)
    }
}
