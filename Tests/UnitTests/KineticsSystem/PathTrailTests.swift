import KineticsSystem
import TestSupport
import XCTest

final class PathTrailTests: XCTestCase {
    func testItEndsWhereTheKernelDoes() throws {
        let folder = try Path.resolved(makeScratchFolder())
        try Files.makeFolder(folder + "/a/b/a")
        let links = ["up": "..", "a/up": folder + "/a/b", "a/b/up": "../../up/\(Path.name(of: folder))/a", "b": "b"]
        for (link, target) in links { try Files.makeLink("\(folder)/\(link)", to: target) }
        var random = SeededGenerator(state: 1)
        var found = 0
        for _ in 0..<3000 {
            let names = (0..<4).compactMap { _ in ["a", "b", "up", "..", ".", ""].randomElement(using: &random) }
            let path = ([folder] + names).joined(separator: "/")
            let trail = PathTrail(path)
            guard let resolved = try? Path.resolved(path) else { continue }
            XCTAssertEqual(trail.destination, resolved, path)
            found += 1
        }
        XCTAssertGreaterThan(found, 500)
    }

    func testFolderOnTheWayCanDivertItEvenIfTheWayLeavesAgain() {
        let trail = PathTrail("/nonexistent/shared/inner/../../program")
        XCTAssertEqual(trail.destination, "/nonexistent/program")
        XCTAssertTrue(trail.canBeDiverted(from: "/nonexistent/shared"))
        XCTAssertFalse(trail.canBeDiverted(from: "/nonexistent/share"))
        XCTAssertFalse(trail.canBeDiverted(from: "/nonexistent/program"))
        XCTAssertTrue(trail.canBeChanged(from: "/nonexistent/program"))
    }
}
