import KineticsCatalog
import KineticsModel
import KineticsProtocol
import XCTest

@testable import KineticsBroker

final class AccessDecisionTests: XCTestCase {
    private let caller: String = "com.example.caller"
    private let notes: String = "com.example.Notes"

    func testAppIsFoundByItsIDOrByItsSchemeInAnyCase() throws {
        let access = try decision { $0.registration.urlSchemes = ["Plans"] }
        for address in [notes, "plans", "PLANS:", "Plans://"] {
            XCTAssertEqual(try access.callee(at: address, for: caller).bundleID, notes, address)
        }
        assertRefused(.applicationNotFound, saying: "Did you mean \(notes)?") {
            try access.callee(at: "com.example.notes", for: caller)
        }
        assertRefused(.applicationNotFound, saying: "No app owns") { try access.callee(at: notes + ":", for: caller) }
    }

    func testSchemeThatAllAppsShareNamesNone() throws {
        let access = try decision { $0.registration.urlSchemes = ["com.good.gd.discovery"] }
        assertRefused(.applicationNotFound, saying: "All apps share") {
            try access.callee(at: "com.good.gd.discovery", for: caller)
        }
    }

    func testEachLossOfStandingHasItsOwnError() throws {
        let cases: [(AppKineticsError.Code, String, (inout AppRecord) -> Void)] = [
            (.applicationNotFound, "not activated", { $0.activation = nil }),
            (.applicationNotFound, "not entitled", { $0.isEntitled = false }),
            (.notAllowed, "locked remotely", { $0.standing.isLockedOut = true }),
            (
                .enterpriseUserNotMatch, "different users",
                { $0.activation = Activation(user: "other@example.com", identityKey: [], channelKey: []) }
            ),
        ]
        for (code, cause, change) in cases {
            assertRefused(code, saying: cause) { try decision(changing: change).callee(at: notes, for: caller) }
        }
    }

    func testBlockedAppCanStillBeCalled() throws {
        let access = try decision { try? $0.standing.setBlock(nil, text: "Overdue.") }
        XCTAssertTrue(try access.callee(at: notes, for: caller).standing.isBlocked)
    }

    func testCallerThatIsNotRegisteredReachesNobody() throws {
        assertRefused(.applicationNotFound, saying: "com.example.stranger") {
            try decision().callee(at: notes, for: "com.example.stranger")
        }
    }

    func testEveryRuleThatCoversARequestMustLetItThrough() throws {
        let rules: Value = [
            ["service": "a.*", "allow": ["com.example.*"]],
            ["service": "a.b", "methods": ["erase"], "deny": [.string(caller)]],
            ["service": "a.c", "provider": "com.example.other", "deny": ["*"]],
        ]
        let access = try decision(policy: ["accessRules": rules])
        XCTAssertNil(try refusal(access, "a.b", "read"))
        XCTAssertNil(try refusal(access, "a.c", "read"))
        XCTAssertNil(try refusal(access, "z.z", "read", from: "org.stranger"))
        XCTAssertEqual(try refusal(access, "a.b", "erase"), .notAllowed)
        XCTAssertEqual(try refusal(access, "a.b", "read", from: "org.stranger"), .notAllowed)
    }

    func testDisablingSaysHowMuchIsDisabledAndComesBeforeRules() throws {
        let disabled: Value = [
            ["service": "a.all"], ["service": "a.version", "version": "1"],
            ["service": "a.method", "methods": ["erase"]],
        ]
        let access = try decision(policy: ["disabled": disabled, "accessRules": [["service": "a.all", "deny": ["*"]]]])
        XCTAssertEqual(try refusal(access, "a.all", "read"), .serviceDisabled)
        XCTAssertEqual(try refusal(access, "a.version", "read"), .versionDisabled)
        XCTAssertEqual(try refusal(access, "a.method", "erase"), .methodDisabled)
        XCTAssertNil(try refusal(access, "a.method", "read"))
    }

    func testChannelEndsWhenItsSchemePassesToAnotherApp() throws {
        let before = try decision { $0.registration.urlSchemes = ["plans"] }
        var apps = before.apps
        apps[notes]?.registration.urlSchemes = []
        apps[caller]?.registration.urlSchemes = ["plans"]
        let after = AccessDecision(apps: apps, rules: before.rules)
        assertRefused(.applicationNotFound, saying: "has passed") {
            try after.checkChannel(from: caller, to: notes, openedAt: "plans")
        }
        XCTAssertNoThrow(try after.checkChannel(from: caller, to: notes, openedAt: nil))
        XCTAssertNoThrow(
            try before.checkChannel(from: caller, to: notes, openedAt: "plans"), "A snapshot stays as it is.")
    }

    private func decision(policy: Value = [:], changing change: (inout AppRecord) -> Void = { _ in }) throws
        -> AccessDecision
    {
        var apps = AppTable()
        apps[caller] = .activated(caller)
        apps[notes] = .activated(notes, changing: change)
        return AccessDecision(apps: apps, rules: try Policy(policy).access)
    }

    private func refusal(_ access: AccessDecision, _ service: String, _ method: String, from sender: String? = nil)
        throws -> AppKineticsError.Code?
    {
        access.refusal(
            of: try Route(service: service, version: "1", method: method), from: sender ?? caller, to: notes)?
            .code
    }

    private func assertRefused(
        _ code: AppKineticsError.Code, saying cause: String, line: UInt = #line, _ body: () throws -> some Any
    ) {
        XCTAssertThrowsError(try body(), line: line) { error in
            XCTAssertEqual((error as? AppKineticsError)?.code, code, line: line)
            XCTAssertTrue("\(error)".contains(cause), "\(error)", line: line)
        }
    }
}

extension AppRecord {
    static func activated(_ bundleID: String, changing change: (inout AppRecord) -> Void = { _ in }) -> AppRecord {
        var app = AppRecord(
            registration: AppRegistration(bundleID: bundleID, entitlement: .standard(for: bundleID)),
            activation: Activation(user: "user@example.com", identityKey: [], channelKey: []))
        change(&app)
        return app
    }
}
