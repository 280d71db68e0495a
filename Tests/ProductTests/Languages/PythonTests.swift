import KineticsSystem
import TestSupport
import XCTest

/// Runs the Python package's own tests, a file at a time.
final class PythonTests: ProductTestCase {
    func testPackage() throws {
        try XCTSkipIf(isSanitized, "An interpreter cannot load a sanitized library.")
        try world.useLibrary()
        let folder = Checkout.root + "/python/tests"
        let files = try Files.list(folder).filter { $0.hasPrefix("test_") }
        XCTAssertFalse(files.isEmpty)
        for file in files {
            let words = [World.python, "-m", "pytest", "-q", "-p", "appkinetics._pytest_plugin", "\(folder)/\(file)"]
            let ending = try world.start(words).finish()
            XCTAssertEqual(ending.status, .exited(0), ending.output + ending.errors)
        }
    }
}
