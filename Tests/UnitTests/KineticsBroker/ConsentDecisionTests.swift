import Foundation
import KineticsCatalog
import KineticsModel
import KineticsProtocol
import XCTest

@testable import KineticsBroker

final class ConsentDecisionTests: XCTestCase {
    private enum Outcome { case passes, asks, refused }

    private let now: Date = Date(timeIntervalSince1970: 1_000_000)

    func testCloserPatternDecidesBetweenAllowAndAsk() throws {
        let cases: [(rule: [String: Value], outcome: Outcome)] = [
            (["ask": ["*"]], .asks), (["ask": ["c.other"]], .passes), (["ask": ["*"], "allow": ["a.caller"]], .passes),
            (["ask": ["a.caller"], "allow": ["a.*"]], .asks), (["ask": ["a.*"], "allow": ["a.*"]], .asks),
            (["ask": ["*"], "allow": []], .asks), (["ask": ["c.*"], "allow": []], .refused),
            (["ask": ["a.caller"], "deny": ["*"]], .refused),
        ]
        for (rule, expected) in cases {
            XCTAssertEqual(
                try outcome(under: [.dictionary(rule.merging(["service": "*"]) { $1 })]), expected, "\(rule)")
        }
    }

    func testEachRuleJudgesTheAgeOfAConsentByItsOwnPeriod() throws {
        let rules: [Value] = [
            ["service": "s.*", "ask": ["*"]],
            ["service": "s.a", "methods": ["erase"], "ask": ["*"], "askAgainAfter": 60],
            ["service": "s.a", "methods": ["leak"], "deny": ["*"]],
        ]
        for (age, erasing) in [(59.0, Outcome.passes), (60, .asks), (-61, .asks)] {
            let outcomes = try ["read", "erase", "leak"].map { try outcome(of: $0, under: rules, consentAge: age) }
            XCTAssertEqual(outcomes, [.passes, erasing, .refused], "\(age)")
        }
        XCTAssertEqual(try outcome(at: "b.other", under: rules, consentAge: 1), .asks)
    }

    func testSandboxedCallerNeedsUsesItsNameOrConsent() throws {
        func sandboxed(_ rules: [Value] = [], uses: [String] = [], age: Double? = nil) throws -> Outcome {
            try outcome(under: rules, consentAge: age) { app in
                app.registration.sandbox = Sandbox(allowing: [])
                app.registration.uses = uses
            }
        }
        XCTAssertEqual(try sandboxed(uses: ["s.b"]), .asks)
        XCTAssertEqual(try sandboxed(uses: ["s.a"]), .passes)
        XCTAssertEqual(try sandboxed(age: 1e6), .passes)
        XCTAssertEqual(try sandboxed([["service": "s.*", "allow": ["a.caller"]]]), .passes)
        XCTAssertEqual(try sandboxed([["service": "s.*", "allow": ["a.*"]]]), .asks)
        XCTAssertEqual(try sandboxed([["service": "s.a", "methods": ["other"], "allow": ["a.caller"]]]), .asks)
        XCTAssertEqual(try sandboxed([["service": "s.a", "ask": ["*"]]], uses: ["s.a"]), .asks)
        XCTAssertEqual(try sandboxed([["service": "s.a", "deny": ["*"]]], uses: ["s.a"], age: 1), .refused)
    }

    func testSilenceDoublesUpToADay() {
        var consents = Consents(activation: "")
        let silences = (0..<80).map { _ in
            consents.refuse(at: now)
            return consents.silence(at: now)
        }
        XCTAssertEqual(silences.prefix(3), [.seconds(300), .seconds(600), .seconds(1200)])
        XCTAssertEqual(silences.last, .seconds(86400))
        XCTAssertNil(consents.silence(at: now + 86400))
    }

    func testFaultyRuleIsRefused() {
        let rules: [Value] = [
            ["service": "*", "deny": [], "askAgainAfter": 5], ["service": "*", "ask": [], "askAgainAfter": 0],
        ]
        for rule in rules {
            XCTAssertThrowsError(try Policy(["accessRules": [rule]])) { assertContains("\($0)", "askAgainAfter") }
        }
    }

    private func outcome(
        of method: String = "read", at provider: String = "b.provider", under rules: [Value], consentAge: Double? = nil,
        changing change: (inout AppRecord) -> Void = { _ in }
    ) throws -> Outcome {
        var caller = AppRecord.activated("a.caller", changing: change)
        if let consentAge {
            caller.standing.consents = Consents(activation: try caller.requireActivation().id)
            try caller.standing.consents?.give(
                Consents.Entry(provider: "b.provider", service: "s.a", given: now - consentAge))
        }
        var apps = AppTable()
        apps[caller.bundleID] = caller
        let access = AccessDecision(apps: apps, rules: try Policy(["accessRules": .array(rules)]).access, now: now)
        let route = try Route(service: "s.a", version: "1", method: method)
        guard let refusal = access.refusal(of: route, from: caller.bundleID, to: provider) else { return .passes }
        XCTAssertEqual(refusal.code, .notAllowed)
        return refusal.needsConsent ? .asks : .refused
    }
}
