import KineticsContainer
import KineticsCrypto
import KineticsModel
import KineticsSystem
import XCTest

final class KeyringTests: XCTestCase {
    func testPasswordReplacesTheUnprotectedKey() throws {
        let secret = Secret.random()
        let open = try Keyring().protecting(GroupKey(secret), password: nil)
        XCTAssertEqual(try fingerprint(open.unprotectedKey), try fingerprint(GroupKey(secret)))
        let stored = try open.protecting(GroupKey(secret), password: "right").stored()
        XCTAssertFalse(stored.hex.contains(secret.bytes.hex))
        let keyring = try Keyring(stored: stored, source: "The keyring")
        XCTAssertEqual(keyring.generation, 2)
        XCTAssertNil(keyring.unprotectedKey)
        XCTAssertEqual(try fingerprint(keyring.password?.open(with: "right")), try fingerprint(GroupKey(secret)))
        XCTAssertNil(try keyring.password?.open(with: "wrong"))
    }

    func testChangedOrShortenedKeyringIsDamaged() throws {
        let stored = try Keyring().protecting(GroupKey(), password: nil).stored()
        for index in stored.indices {
            assertThrows(.damaged) { try Keyring(stored: stored.flippingBit(at: index), source: "The keyring") }
            assertThrows(.damaged) { try Keyring(stored: Array(stored[..<index]), source: "The keyring") }
        }
    }

    func testEachAppHasItsOwnUnlockSecret() throws {
        let key = GroupKey()
        XCTAssertNotEqual(try key.unlockSecret(for: "a").bytes, try key.unlockSecret(for: "b").bytes)
    }

    private func fingerprint(_ key: GroupKey?) throws -> [UInt8] { try XCTUnwrap(key).unlockSecret(for: "a").bytes }
}

final class ContainerTests: XCTestCase {
    private let secret: Secret = .random()

    func testExistingContainerIsAdoptedWithItsKeys() throws {
        let container = try makeContainer()
        let first = try container.establish(with: secret, brokerKey: Data([1]))
        let second = try container.establish(with: secret, brokerKey: Data([2]))
        XCTAssertEqual(second.identity.publicKey, first.identity.publicKey)
        XCTAssertEqual(try second.key.channelKey.publicKey, try first.key.channelKey.publicKey)
        XCTAssertEqual(try container.identity().brokerKey, Data([2]))
    }

    func testWrongSecretChangesNothing() throws {
        let container = try makeContainer()
        _ = try container.establish(with: secret, brokerKey: Data([1]))
        let before = try snapshot(container)
        assertThrows(.damaged) { try container.open(with: .random()) }
        assertThrows(.damaged) { try container.establish(with: .random(), brokerKey: Data([2])) }
        XCTAssertEqual(try snapshot(container), before)
    }

    func testNewerFormatIsRefusedUntouched() throws {
        for name in ["key", "identity"] {
            let container = try makeContainer()
            _ = try container.establish(with: secret, brokerKey: Data([1]))
            var bytes = try Files.read("\(container.folder)/\(name)", limit: 4096)
            bytes[4] += 1
            try Files.replace("\(container.folder)/\(name)", with: bytes)
            let before = try snapshot(container)
            assertThrows(.unsupportedVersion, name) { try container.establish(with: secret, brokerKey: Data([2])) }
            XCTAssertEqual(try snapshot(container), before)
        }
    }

    func testFilesWithoutAKeyGetNoNewOne() throws {
        let container = try makeContainer()
        try Files.makeFolder(container.folder + "/files")
        assertThrows(.damaged) { try container.establish(with: secret, brokerKey: Data([1])) }
        XCTAssertFalse(try container.exists)
    }

    private func makeContainer() throws -> Container {
        Container(bundleID: "com.example.notes", in: try Home(root: makeScratchFolder()))
    }

    private func snapshot(_ container: Container) throws -> [[UInt8]] {
        try Files.list(container.folder).map { try Files.read("\(container.folder)/\($0)", limit: 4096) }
    }
}
