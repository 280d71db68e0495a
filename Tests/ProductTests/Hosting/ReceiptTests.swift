import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

final class ReceiptTests: CallingTestCase {
    func testSecondWaitForAReplyFailsAndTheFirstGetsIt() async throws {
        let app = try app
        let receipt = try await app.send(provider, service: testService, method: "wait", params: 7)
        let outcomes = try await EventLoop.shared().withTimeout(patience) {
            try await withThrowingTaskGroup(of: Value.self) { group in
                for _ in 0..<2 {
                    group.addTask {
                        do {
                            return try await receipt.reply().params
                        } catch let error as AppKineticsError {
                            return .string(error.code.name)
                        }
                    }
                }
                // The provider holds its reply, so only the refused wait can end before the release.
                let first = try await group.next()
                try await app.ask("release")
                return [first, try await group.next()]
            }
        }
        XCTAssertEqual(outcomes, ["invalidArgument", 7])
        expect(try await receipt.reply().params, 7)
    }

    func testChannelGoesOnWhenASendIsForgottenWhileItsReplyWaitsForRoom() async throws {
        let app = try app
        let file = try await app.files.attachment(named: "a", contents: Data([1]))
        var hoard: [Reply] = []
        for _ in 0..<(Limits.unreadAttachments / Limits.attachmentsPerMessage) {
            hoard.append(
                try await app.ask("echo", attaching: Array(repeating: file, count: Limits.attachmentsPerMessage)))
        }
        let oldest = try await app.send(provider, service: testService, method: "echo", attachments: [file])
        let senders = 256
        let receipts = try await withThrowingTaskGroup(of: [Receipt].self) { group in
            for _ in 0..<senders {
                group.addTask {
                    var receipts: [Receipt] = []
                    for _ in 0..<(Limits.answerableSends / senders) {
                        receipts.append(try await app.send(provider, service: testService, method: "record"))
                    }
                    return receipts
                }
            }
            return try await group.reduce(into: []) { $0 += $1 }
        }
        await expectError(.limitExceeded, delivered: .yes) { try await oldest.reply() }
        expect(try await app.ask("echo", 1).params, 1)
        withExtendedLifetime((hoard, receipts)) {}
    }
}
