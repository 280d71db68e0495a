import KineticsSystem
import XCTest

/// Runs the parts of Tests/Programs/c-interface.c under the address sanitizer, which also reports what leaks.
final class CInterfaceTests: ProductTestCase {
    func testEachPartOfTheHeaderKeepsItsPromises() throws {
        try world.useLibrary()
        try world.startBroker()
        let program = try world.compile("Tests/Programs/c-interface.c")
        try world.cli("app", "register", "--bundle-id", "com.example.c", "--exec", program, "--provides", testService)
        for part in ["values", "misuse", "handlers", "main-loop", "closing", "handles", "signals", "fork"] {
            let ending = try world.start([program, part]).finish()
            XCTAssertEqual([ending.output, ending.errors], ["passed\n", ""], part)
            XCTAssertEqual(ending.status, .exited(0), part)
        }
    }
}
