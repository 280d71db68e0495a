import KineticsSystem
import XCTest

/// What takes root to set up. The product itself still runs as other users here.
final class AsRootTests: ProductTestCase {
    override func setUp() async throws {
        try XCTSkipUnless(geteuid() == 0, "This needs root. Run: sudo make test")
        try await super.setUp()
    }

    func testAnotherUserIsRefusedInBothDirections() throws {
        let asNobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        try world.shell("chown 65534 .")
        try world.startBroker(wrapper: asNobody)
        // Root passes the folder's mode, so only the check of credentials stands in the way.
        try expectRefusal("status", is: "notAllowed", saying: "user 65534")
        XCTAssertNotNil(try LineReader(UnixSocket.connect(to: world.home.adminSocket)).read(upTo: "is user 0"))
        XCTAssertEqual(try world.start(asNobody + ["appkinetics", "status"]).finish().code, 0)
    }
}
