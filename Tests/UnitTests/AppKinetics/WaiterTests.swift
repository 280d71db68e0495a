import FoundationEssentials
import KineticsProtocol
import KineticsSystem
import XCTest

@testable import AppKinetics

final class WaiterTests: XCTestCase {
    private func waiter(
        _ reach: DelegateProtocol.Reach, hasOwnPrompter: Bool? = false, role: KeyRole = .identity, isAdmin: Bool
    ) throws -> Waiter {
        let endpoint = Endpoint(bundleID: "app", process: try XCTUnwrap(ProcessID.current), instance: RandomID())
        let peer = Peer(endpoint: endpoint, publicKey: Data(), role: role, display: isAdmin ? [:] : nil)
        let petition = DelegateProtocol.Petition(intent: .unlock, reach: reach, hasOwnPrompter: hasOwnPrompter)
        return Waiter(petition, from: peer, on: ChannelID())
    }

    func testPasswordCountsAgainstTheAppUnlessTheBrokerVouchesForThePerson() throws {
        XCTAssertNil(try waiter(.askpass, role: .agent, isAdmin: true).answeringApp)
        XCTAssertNil(try waiter(.terminal, isAdmin: true).answeringApp)
        XCTAssertEqual(try waiter(.askpass, isAdmin: true).answeringApp, "app")
        XCTAssertEqual(try waiter(.terminal, hasOwnPrompter: true, isAdmin: true).answeringApp, "app")
        XCTAssertEqual(try waiter(.terminal, isAdmin: false).answeringApp, "app")
    }

    func testAppOfTheFirstReleaseMayHaveEitherAPrompterOrItsJobsTerminal() throws {
        let app = try waiter(.terminal, hasOwnPrompter: nil, isAdmin: false)
        XCTAssertEqual(app.means, .ownPrompter)
        XCTAssertEqual(app.place, .job(processGroup: getpgrp()))
        XCTAssertEqual(try waiter(.terminal, hasOwnPrompter: nil, isAdmin: true).means, .terminal)
    }
}
