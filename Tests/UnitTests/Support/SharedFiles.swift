import TestSupport
import XCTest

/// A path under ../shared. The test is skipped where that folder is absent.
func sharedPath(_ path: String) throws -> String {
    guard let found = Checkout.shared(path) else { throw XCTSkip("../shared/\(path) is not there.") }
    return found
}
