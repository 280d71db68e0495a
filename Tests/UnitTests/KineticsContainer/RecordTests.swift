import KineticsContainer
import KineticsCrypto
import KineticsModel
import KineticsProtocol
import XCTest

@testable import KineticsBroker

/// A record's hash does not authenticate, so its fields may hold anything.
final class RecordTests: XCTestCase {
    func testKeyringWithImpossibleFieldsIsDamaged() throws {
        try expectDamage(
            Keyring.self, ["generation": 1, "unprotected": .bytes(Data(count: 32))],
            with: [("generation", .integer(.max)), ("generation", -1), ("unprotected", .bytes(Data()))])
    }

    func testScryptCostIsBounded() throws {
        func slot(_ n: Int64, _ r: Int64, _ p: Int64) -> Value {
            let cost: Value = ["n": .integer(n), "r": .integer(r), "p": .integer(p)]
            return ["scrypt": cost, "salt": .bytes(Data(count: 16)), "wrapped": .bytes(Data(count: 60))]
        }
        let hostile = [
            slot(1 << 21, 8, 1), slot(1 << 17, 8, 9), slot(2, 1 << 20, 1), slot(2, 1, 1 << 20), slot(1 << 62, 8, 16),
            slot(1 << 16, 1, 1), slot(1000, 8, 1), slot(1, 8, 1), slot(-4, -1, 1), slot(4, 8, 0),
        ]
        try expectDamage(
            Keyring.self, ["generation": 1, "password": slot(1 << 20, 8, 1)],
            with: hostile.flatMap { [("password", $0), ("recovery", $0)] })
        for slot in hostile { assertThrows(.damaged, "\(slot)") { try slot.decode(Keyring.Slot.self).open(with: "x") } }
    }

    func testIdentityWithAShortKeyIsDamaged() throws {
        try expectDamage(
            Container.Identity.self, ["privateKey": .bytes(Data(count: 32)), "brokerKey": .bytes(Data(count: 32))],
            with: [("privateKey", .bytes(Data(count: 31)))])
    }

    func testLockStateThatWouldOverflowIsDamaged() throws {
        let fields = ["wrongPasswords", "lastActivity", "lastPasswordEntry", "lockedAt"]
        try expectDamage(
            LockState.self, Value(encoding: LockState(epoch: 1, wrongPasswords: 0)),
            with: fields.flatMap { [($0, Value.integer(.max)), ($0, Value.integer(-1))] })
    }

    /// `sound` must be read, and refused with any one of the changes.
    private func expectDamage<Kind: Record>(_ type: Kind.Type, _ sound: Value, with changes: [(String, Value)]) throws {
        func read(_ fields: Value) throws -> Kind {
            try Kind(stored: fields.decode(type).stored(), source: "The record")
        }
        XCTAssertNoThrow(try read(sound))
        for (key, value) in changes {
            var fields = try XCTUnwrap(sound.dictionary)
            fields[key] = value
            assertThrows(.damaged, "\(key): \(value)") { try read(.dictionary(fields)) }
        }
    }
}
