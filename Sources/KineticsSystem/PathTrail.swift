/// Where an absolute path leads, and by which way. Its end need not exist.
package struct PathTrail: Sendable {
    package struct Link: Hashable, Sendable {
        package let path: String
        package let target: String
    }

    /// The kernel follows no more than this either.
    private static let mostLinks: Int = 40

    package let given: String
    /// The same with no link, "." or ".." in it.
    package private(set) var destination: String = "/"
    package private(set) var links: [Link] = []
    /// Each entry of a folder that is looked up on the way.
    private var stops: [String] = []

    /// It reads the disk.
    package init(_ path: String) {
        given = path
        var ahead = Array(path.fields(separatedBy: "/").reversed())
        while let name = ahead.popLast() {
            guard name != "." else { continue }
            guard name != ".." else {
                destination = Path.parent(of: destination)
                continue
            }
            let stop = destination == "/" ? "/\(name)" : "\(destination)/\(name)"
            stops.append(stop)
            guard links.count < Self.mostLinks, let target = try? Files.readLink(stop) else {
                destination = stop
                continue
            }
            links.append(Link(path: stop, target: target))
            if Path.isAbsolute(target) { destination = "/" }
            ahead += target.fields(separatedBy: "/").reversed()
        }
    }

    /// Whether one who may write `folder` could make it lead somewhere else.
    package func canBeDiverted(from folder: String) -> Bool {
        stops.contains { $0 != folder && Path.isWithin($0, folder) }
    }

    /// Whether one who may write `place` could divert it, or change what it leads to.
    package func canBeChanged(from place: String) -> Bool {
        Path.isWithin(destination, place) || canBeDiverted(from: place)
    }
}
