import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The user's files that a sandbox shows, besides the system's. Making one reads the disk.
package struct SandboxView: Sendable {
    package let allowances: [Sandbox.Allowance]
    package let places: GuardedPlaces
    package let readable: [PathTrail]
    package let writable: [PathTrail]
    /// The folder of its program, or else the program alone. Nil where the system's folders hold all of its code.
    package let codePlace: String?
    /// Those on the ways to its code.
    package let codeLinks: [PathTrail.Link]

    /// It throws where the sandbox would expose what none may.
    package init(_ sandbox: Sandbox, running code: AppCode?, guarding places: GuardedPlaces) throws {
        allowances = sandbox.allowances
        self.places = places
        readable = sandbox.readablePaths
        writable = sandbox.writablePaths
        codePlace = try code.flatMap { try Self.place(of: $0, guarding: places) }
        codeLinks = code?.trails.flatMap(\.links) ?? []
        for path in readable {
            if let place = places.exposed(byReading: path.destination) { throw Self.refusal("read", path, place) }
        }
        for path in writable {
            if let place = places.exposed(byWriting: path.destination) { throw Self.refusal("write", path, place) }
        }
        for path in readable + writable { try checkWay(to: path) }
    }

    /// Whether a resolved path of the user's or the system's is there inside.
    package func shows(_ path: String) -> Bool {
        let given = (readable + writable).map(\.destination) + [codePlace].compactMap { $0 }
        if given.contains(where: { Path.isWithin(path, $0) }) { return true }
        return places.isShownToAll(path)
    }

    private func checkWay(to path: PathTrail) throws {
        if let link = places.doubtfulLink(on: path) {
            throw AppKineticsError(
                .notAllowed,
                "\(link.quoted) is a link in a place that a sandboxed app may have written, so \(path.given.quoted) is not allowed.\nIf you mean \(path.destination.quoted), allow that."
            )
        }
        if let outer = writable.first(where: { path.canBeDiverted(from: $0.destination) }) {
            throw AppKineticsError(
                .notAllowed,
                "\(path.given.quoted) lies in \(outer.given.quoted), which the app may write, and so could be replaced by a link.\nAllow only one of the two."
            )
        }
    }

    private static func place(of code: AppCode, guarding places: GuardedPlaces) throws -> String? {
        let main = code.main.destination
        let place = code.possibleHomes.first { !places.isTooWide($0) } ?? main
        guard places.isTooWide(place) else { return places.isShownToAll(place) ? nil : place }
        let name = places.exposed(byReading: main)?.name ?? "your home folder"
        throw AppKineticsError(
            .notAllowed,
            "A sandbox cannot run \(code.main.given.quoted), as that would expose \(name). Move it elsewhere.")
    }

    private static func refusal(_ verb: String, _ path: PathTrail, _ place: GuardedPlaces.Place) -> AppKineticsError {
        let route = path.destination == path.given ? "" : ", which leads to \(path.destination.quoted)"
        return AppKineticsError(
            .notAllowed,
            "No sandbox may \(verb) \(path.given.quoted)\(route). It would expose \(place.name), at \(place.trail.given.quoted).\nAllow a folder that holds only what the app needs."
        )
    }
}

extension Sandbox {
    var readablePaths: [PathTrail] {
        allowances.compactMap { if case .read(let path) = $0 { Self.trail(of: path) } else { nil } }
    }

    var writablePaths: [PathTrail] {
        allowances.compactMap { if case .write(let path) = $0 { Self.trail(of: path) } else { nil } }
    }

    package var allowsWriting: Bool { allowances.contains { if case .write = $0 { true } else { false } } }

    private static func trail(of path: String) -> PathTrail {
        PathTrail(Path.isAbsolute(path) ? path : Path.absolute((UserFolders.home ?? "/") + path.dropFirst(), from: "/"))
    }
}
