import AppKinetics
import KineticsProtocol
import KineticsSystem
import TestSupport
import XCTest

final class CredentialTests: CredentialTestCase {
    func testOpenSSLAcceptsSignaturesByRSAAndECKeysAndSoDoesVerify() throws {
        for key in Key.allCases {
            let id = try add("\(key)", key: key)
            XCTAssertEqual(try signAndCheck("--id \(id)"), "CN=\(key)")
            assertContains(
                try world.cli("credential", "verify", "document", "document.p7s").output, "Signed by CN=\(key),")
        }
        try world.shell("echo more >>document")
        try expectRefusal(
            "credential", "verify", "document", "document.p7s", is: "serviceError", saying: "has been changed")
    }

    func testVerifyTrustsOnlyTheImportedAuthorities() throws {
        try add("own")
        try makeAuthority("other")
        try issue("colleague")
        try issue("stranger", by: "other")
        try issue("cipher", extensions: "keyUsage = keyAgreement")
        try issue("former", days: -9 ... -2)
        try world.shell(
            """
            : >empty
            for name in colleague stranger cipher former; do
                openssl cms -sign -binary -in empty -signer $name.pem -inkey $name.key -outform PEM -out $name.p7s
            done
            """)
        assertContains(try world.cli("credential", "verify", "empty", "colleague.p7s").output, "CN=colleague")
        for (file, cause) in [
            ("stranger.p7s", "not trusted"), ("cipher.p7s", "not for signing"), ("former.p7s", "expired"),
            ("ca.pem", "no CMS"),
        ] {
            try expectRefusal("credential", "verify", "empty", file, is: "serviceError", saying: cause)
        }
    }

    func testFilesOpenAsOpenSSLWindowsAndKeytoolExportThem() throws {
        let exports = [
            "windows":
                "-legacy -certpbe PBE-SHA1-RC2-40 -keypbe PBE-SHA1-3DES -macalg sha1 -keyex -CSP 'Microsoft Software KSP'",
            "plain": "-certpbe NONE -keypbe NONE", "unchecked": "-nomac", "open": "-passout pass:",
        ]
        for (name, options) in exports {
            try issue(name, export: options)
            XCTAssertEqual(try signAndCheck("--id \(importFile(name))"), "CN=\(name)")
        }
        XCTAssertEqual(world.prompts.count, exports.count - 1)

        try world.write("file-password", "changeit\r\n".utf8)
        for name in ["keytool", "keytool-legacy"] {
            let imported = try world.cli("credential", "import", "\(Checkout.root)/Tests/Samples/\(name).p12", "--json")
            XCTAssertEqual(try imported.json.array?.compactMap { $0["keyType"]?.string }.sorted(), ["EC", "RSA"])
        }
    }

    func testBadFileGetsItsCauseAndChangesNothing() throws {
        try issue("good")
        try issue("expired", days: -9 ... -2)
        try world.shell(
            """
            pack() { openssl pkcs12 -export -passout file:file-password "$@"; }
            pack -nokeys -in good.pem -out keyless.p12; pack -nocerts -inkey good.key -out bare.p12
            pack -in good.pem -inkey good.key -passout pass:another -out other.p12
            openssl req -x509 -newkey ed25519 -nodes -keyout ed.key -out ed.pem -subj /CN=ed
            pack -in ed.pem -inkey ed.key -out ed.p12
            pack -in good.pem -inkey good.key -nomac -certpbe NONE -out plain.p12
            LC_ALL=C sed 's/\\xf7\\x0d\\x01\\x05\\x0c/\\xf7\\x0d\\x01\\x05\\x0d/' plain.p12 >nested.p12
            head -c 500 good.p12 >short.p12; head -c 2000000 /dev/zero >huge.p12
            """)
        let before = try world.cli("app", "list", "--json").output
        for (file, name, cause) in [
            ("other.p12", "wrongPassword", "exported with"), ("keyless.p12", "invalidArgument", "no private key"),
            ("bare.p12", "invalidArgument", "without its certificate"),
            ("expired.p12", "invalidArgument", "expired on"),
            ("ed.p12", "invalidArgument", "RSA or EC"), ("good.pem", "invalidArgument", "pkcs12 -export"),
            ("nested.p12", "invalidArgument", "PBKDF2"),
            ("short.p12", "invalidArgument", "cut short"), ("huge.p12", "limitExceeded", "huge.p12"),
        ] {
            try expectRefusal("credential", "import", file, is: name, saying: cause)
        }
        try expectRefusal(
            "credential", "import", "good.p12", variables: unattended, is: "promptCancelled", saying: "terminal")
        try expectRefusal("credential", "remove", "../note", is: "invalidArgument", saying: "no credential")
        try expectRefusal(
            "credential", "sign", "--as", consumer, "good.pem", is: "applicationNotFound", saying: "credential import")
        XCTAssertEqual(try world.cli("app", "list", "--json").output, before)
    }

    func testEndlessIterationsAreRefusedInEveryPartOfAFile() throws {
        let parts = [
            "-certpbe NONE -keypbe NONE -macalg sha256", "-nomac -certpbe NONE",
            "-nomac -certpbe NONE -keypbe PBE-SHA1-3DES",
            "-nomac -keypbe NONE -certpbe AES-256-CBC",
        ]
        for options in parts {
            try issue("slow", export: "-iter 2048 " + options)
            // A salt of 8 bytes comes before the count. The one gives the other two bytes, so no length around them changes.
            var bytes = Data(try world.read("slow.p12"))
            let count = try XCTUnwrap(bytes.range(of: Data([2, 2, 8, 0])), options)
            let salt = count.lowerBound - 10
            XCTAssertEqual(Array(bytes[salt..<salt + 2]), [4, 8], options)
            bytes[salt..<count.upperBound] = Data([4, 6, 1, 2, 3, 4, 5, 6, 2, 4, 0x7F, 0xFF, 0xFF, 0xFF])
            try world.write("slow.p12", bytes)
            try expectRefusal("credential", "import", "slow.p12", is: "limitExceeded", saying: "iterations")
        }
    }

    func testChoiceIsTheLatestValidClientCertificateOfAWantedIssuer() async throws {
        try makeAuthority("other")
        try issue("oldest", by: "other", days: -9...5)
        try issue("older", days: -8...8, extensions: "keyUsage = keyAgreement")
        try issue(
            "best", days: -7...2,
            extensions: "keyUsage = digitalSignature\nextendedKeyUsage = clientAuth,emailProtection")
        try issue("server", days: -3...5, extensions: "extendedKeyUsage = serverAuth")
        try issue("cipher", days: -2...5, extensions: "keyUsage = keyEncipherment\nextendedKeyUsage = clientAuth")
        try issue("future", days: 1...5)
        var ids: [String: String] = [:]
        for name in ["best", "oldest", "older", "server", "cipher", "future"] { ids[name] = try importFile(name) }
        XCTAssertEqual(try subjects.prefix(3), ["CN=best", "CN=older", "CN=oldest"])
        XCTAssertEqual(try signAndCheck(), "CN=best")

        let app = try await world.open(consumer)
        let otherInDER = Data(
            [0x30, 0x10, 0x31, 0x0E, 0x30, 0x0C, 0x06, 0x03, 0x55, 0x04, 0x03, 0x0C, 0x05] + "other".utf8)
        for issuer: Value in ["CN=other", .bytes(otherInDER)] {
            expect(try await app.askCredentials("choose", ["issuers": [issuer]])["subject"], "CN=oldest")
        }
        try world.cli("credential", "remove", XCTUnwrap(ids["best"]))
        expect(try await app.askCredentials("choose")["subject"], "CN=older")
        let call = ["call", "--as", consumer, Self.service]
        assertContains(
            try world.attempt(call + ["choose", #"{"issuers": ["CN=none"]}"#]).errors, "No credential is valid")
        try expectRefusal(
            "credential", "sign", "--as", consumer, "--id", XCTUnwrap(ids["future"]), "ca.pem", is: "serviceError",
            saying: "not valid before")
    }

    func testKeyIsUnusableWhileLockedEvenOnALane() async throws {
        try add("own")
        let app = try await world.open(consumer)
        let content: Value = .bytes(Data("content".utf8))
        try await eventually("there is a lane") {
            try await app.askCredentials("list")
            return try await world.status().apps.contains { $0.bundleID == Self.service && $0.lanes == 1 }
        }
        try world.cli("lock")
        for (method, params) in ["sign": ["data": content], "signDigest": ["digest": content]] as [String: Value] {
            await expectError(.locked, saying: "appkinetics unlock") { try await app.askCredentials(method, params) }
        }
        try world.cli("unlock")
        let signature = try await app.askCredentials("sign", ["data": content])["signature"] ?? .null
        expect(
            try await app.askCredentials("verify", ["data": content, "signature": signature])["signers"]?[0]?[
                "subject"], "CN=own")
    }

    func testKeyAppearsNowhereAndSurvivesBackupAndRestore() async throws {
        try add("own")
        try signAndCheck()
        let app = try await world.open(consumer)
        try world.write(
            "replies", try await CBORWriter.encode([app.askCredentials("list"), app.askCredentials("choose")]))
        try world.cli("backup", "saved.backup")
        try world.shell(
            """
            { appkinetics log; appkinetics app logs \(Self.service); appkinetics doctor --report -; } >logs
            openssl ec -in own.key -no_public -outform DER | tail -c +8 | head -c 32 >scalar
            """)
        let secrets = [try world.read("scalar"), Array(try world.read("own.key").split(separator: 0x0A)[1])]
        XCTAssertEqual(secrets.map(\.count), [32, 64])
        let stored = try world.files(under: world.home.data) + world.files(under: world.home.volatileFolder())
        for path in stored + ["replies", "logs", "saved.backup"] {
            let contents = Data(try world.read(path))
            XCTAssertFalse(secrets.contains { contents.range(of: Data($0)) != nil }, path)
        }

        try world.cli("reset", "--yes")
        XCTAssertEqual(try subjects, [])
        try world.cli("restore", "saved.backup")
        XCTAssertEqual(try signAndCheck(), "CN=own")
    }

    func testNoCommandActsAsTheServiceOrReplacesIt() throws {
        try add("own")
        try expectRefusal("files", "--as", Self.service, "ls", is: "notAllowed", saying: "keeps secrets")
        try expectRefusal("serve", "--as", Self.service, "--", "cat", is: "notAllowed", saying: "keeps secrets")
        try expectRefusal(
            "app", "register", "--bundle-id", Self.service, "--exec", "/bin/sh", is: "notAllowed", saying: "built in")
        try world.write("app.json", #"{"bundleID": "\#(Self.service)", "handler": ["cat"]}"#.utf8)
        try expectRefusal("app", "add", "app.json", is: "notAllowed", saying: "built in")

        try world.cli("policy", "set", "accessRules", #"[{"service": "\#(Self.service)", "ask": ["*"]}]"#)
        try signAndCheck()
        XCTAssertEqual(world.prompts.last?.hasPrefix("Let \(consumer) call the service \(Self.service)"), true)
    }
}
