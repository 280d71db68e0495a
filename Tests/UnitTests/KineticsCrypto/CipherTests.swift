import KineticsCrypto
import XCTest

final class CipherTests: XCTestCase {
    func testWrappedKeyOpensOnlyWithItsKeyAndLabel() throws {
        let key = Secret.random()
        let secret = Secret.random()
        let wrapped = try key.wrap(secret, bound: [1])
        XCTAssertEqual(wrapped.count, Secret.wrappedSize)
        XCTAssertEqual(try key.unwrap(wrapped, bound: [1])?.bytes, secret.bytes)
        XCTAssertNil(try key.unwrap(wrapped, bound: [2]))
        XCTAssertNil(try Secret.random().unwrap(wrapped, bound: [1]))
        XCTAssertNotEqual(try key.wrap(secret, bound: [1]), wrapped)
    }

    func testChangedOrShortenedWrappingDoesNotOpen() throws {
        let key = Secret.random()
        let wrapped = try key.wrap(.random(), bound: [])
        for index in wrapped.indices {
            XCTAssertNil(try key.unwrap(wrapped.flippingBit(at: index), bound: []))
            XCTAssertNil(try key.unwrap(wrapped[..<index], bound: []))
        }
    }

    func testNamesSealAlikeOnlyUnderOneBinding() throws {
        let cipher = try makeDeterministicCipher()
        let sealed = try cipher.seal([1, 2, 3], bound: [1])
        XCTAssertEqual(cipher.open(sealed, bound: [1]), [1, 2, 3])
        XCTAssertEqual(try cipher.seal([1, 2, 3], bound: [1]), sealed)
        XCTAssertNotEqual(try cipher.seal([1, 2, 3], bound: [2]), sealed)
        XCTAssertNil(cipher.open(sealed, bound: [2]))
        XCTAssertNil(try makeDeterministicCipher().open(sealed, bound: [1]))
    }

    func testChangedOrShortenedNameDoesNotOpen() throws {
        let cipher = try makeDeterministicCipher()
        let sealed = try cipher.seal([1, 2, 3], bound: [1])
        for index in sealed.indices {
            XCTAssertNil(cipher.open(sealed.flippingBit(at: index), bound: [1]))
            XCTAssertNil(cipher.open(Array(sealed[..<index]), bound: [1]))
        }
    }

    private func makeDeterministicCipher() throws -> DeterministicCipher {
        DeterministicCipher(key: try Secret.random().derive("names", count: DeterministicCipher.keySize))
    }
}
