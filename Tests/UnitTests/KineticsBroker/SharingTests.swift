import KineticsModel
import KineticsProtocol
import KineticsSystem
import XCTest

@testable import KineticsBroker

/// How the broker shares its loop and its disk between apps.
final class SharingTests: XCTestCase {
    func testAppsTakeTurnsInRotationHoweverManyChangesOneHasQueued() async throws {
        let order = try await runTasks(for: ["flood", "flood", "flood", "flood", "other", "third", "other"]) {
            turns, owner, note in
            await turns.take(for: owner) { note(owner) }
        }
        XCTAssertEqual(order, ["flood", "other", "third", "flood", "other", "flood", "flood"])
    }

    func testTaskThatStepsAsideLetsOthersThroughAndGetsItsTurnBack() async throws {
        let order = try await runTasks(for: ["wipe", "other", "third"]) { turns, owner, note in
            await turns.take(for: owner) {
                note(owner)
                guard owner == "wipe" else { return }
                _ = try? await turns.stepAside { throw AppKineticsError(.ioError, "A file resists.") }
                note("wipe again")
            }
        }
        XCTAssertEqual(order, ["wipe", "other", "third", "wipe again"])
    }

    func testAppOverItsBudgetWaitsForOtherWorkEachTimeThatItHasSpentIt() async throws {
        let loop = try EventLoop.shared()
        let events = Guarded<[String]>([])
        let done = Promise<Void>()
        let allowed = loop.withLock {
            let budget = ControlBudget()
            let allowed = (0..<Limits.controlMessagesPerTurn).map { _ in budget.spend(on: loop) }
            for name in ["first", "second"] {
                budget.resumeLater {
                    events.withLock { $0.append("\(name), with budget: \(budget.spend(on: loop))") }
                    while budget.spend(on: loop) {}
                    if name == "second" { done.succeed(()) }
                }
            }
            loop.post { events.withLock { $0.append("other work") } }
            return allowed
        }
        try await done.value
        XCTAssertEqual(allowed, Array(repeating: true, count: Limits.controlMessagesPerTurn - 1) + [false])
        XCTAssertEqual(events.value, ["first, with budget: true", "other work", "second, with budget: true"])
    }

    func testEntitlementsAreStoredAsOnePlainArrayAtEveryLength() throws {
        var entitlements = try Entitlements([])
        for number in 0..<300 {
            let added = Entitlement(id: "a.n\(number)", version: .initial)
            let stored: [Entitlement] = try entitlements.encoded(adding: added).decodeCBOR()
            try entitlements.grant(added)
            XCTAssertEqual(stored.count, number + 1)
            XCTAssertEqual(stored.last, added)
            XCTAssertEqual(try entitlements.encoded(adding: added), try entitlements.encoded())
        }
        XCTAssertEqual(try entitlements.encoded().decodeCBOR([Entitlement].self), entitlements.all)
        XCTAssertEqual(entitlements.revision, try Entitlements(entitlements.all.reversed()).revision)
    }

    /// Starts a task for each owner while the turn is taken, and returns what they have noted once all have ended.
    private func runTasks(
        for owners: [String], _ body: @escaping @Sendable (Turns, String, (String) -> Void) async -> Void
    ) async throws -> [String] {
        let loop = try EventLoop.shared()
        let result = Promise<[String]>()
        loop.withLock {
            let turns = Turns()
            let allQueued = Promise<Void>()
            var notes: [String] = []
            var running = owners.count
            loop.spawn { try? await turns.take { try await allQueued.value } }
            for owner in owners {
                loop.spawn {
                    await body(turns, owner) { notes.append($0) }
                    running -= 1
                    if running == 0 { result.succeed(notes) }
                }
            }
            loop.spawn { allQueued.succeed(()) }
        }
        return try await result.value
    }
}
