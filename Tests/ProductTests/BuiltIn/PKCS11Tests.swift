import KineticsSystem
import XCTest

/// Programs that know nothing of AppKinetics use its keys through the module.
final class PKCS11Tests: CredentialTestCase {
    private let module: String = World.program("appkinetics-pkcs11.so")

    override func setUp() async throws {
        try XCTSkipIf(isSanitized, "A sanitized library cannot be loaded into a stock program.")
        try await super.setUp()
        try world.useLibrary()
        try world.shell("echo content >document; openssl dgst -sha256 -binary document >digest")
    }

    private func sign(with id: String, _ options: String) -> String {
        "pkcs11-tool --module \(module) --sign --id \(id) --input-file digest --output-file signature \(options)"
    }

    private func check(by name: String, _ options: String = "") -> String {
        "openssl pkeyutl -verify -certin -inkey \(name).pem -in digest -sigfile signature \(options)"
    }

    func testToolSignsWithEachMechanismAndCannotReadAKey() throws {
        let rsa = try add("rsa", key: .rsa)
        let ec = try add("ec")
        try world.shell(
            """
            \(sign(with: rsa, "--mechanism RSA-PKCS")); \(check(by: "rsa"))
            \(sign(with: rsa, "--mechanism RSA-PKCS-PSS --hash-algorithm SHA256 --mgf MGF1-SHA256"))
            \(check(by: "rsa", "-pkeyopt digest:sha256 -pkeyopt rsa_padding_mode:pss"))
            \(sign(with: ec, "--mechanism ECDSA --signature-format openssl")); \(check(by: "ec"))
            pkcs11-tool --module \(module) --read-object --type cert --id \(ec) | cmp - <(openssl x509 -in ec.pem -outform DER)
            """)
        assertContains(try world.shell("! \(sign(with: rsa, "--mechanism RSA-X-509"))").errors, "CKR_MECHANISM_INVALID")
        let listing = try world.shell("pkcs11-tool --module \(module) --list-objects --type privkey").output
        XCTAssertEqual(listing.matches(of: /Usage: +sign\n +Access: +sensitive\n/).count, 2, listing)
    }

    func testSSHListsTheKeys() throws {
        try add("rsa", key: .rsa)
        try add("ec")
        let wanted = try world.shell("chmod 600 *.key; ssh-keygen -y -f rsa.key; ssh-keygen -y -f ec.key").output
        let listed = try world.shell("ssh-keygen -D \(module) | cut -d ' ' -f 1,2").output
        XCTAssertEqual(listed.fields(separatedBy: "\n").sorted(), wanted.fields(separatedBy: "\n").sorted())
    }

    func testCurlCompletesMutualTLS() throws {
        try issue("server", extensions: "subjectAltName = IP:127.0.0.1")
        let server = try world.start(
            "openssl s_server -accept 127.0.0.1:0 -cert server.pem -key server.key -CAfile ca.pem -Verify 2 -verify_return_error -www"
                .fields(separatedBy: " "))
        var line = ""
        while !line.hasPrefix("ACCEPT ") { line = try server.readLine() }
        let curl = "PKCS11_MODULE_PATH=\(module) curl -sS --noproxy '*' --cacert ca.pem https://\(line.dropFirst(7))/"
        try world.shell("! \(curl)")
        for key in Key.allCases {
            let uri = "'pkcs11:token=AppKinetics;object=\(try add("\(key)", key: key))'"
            for version in ["--tls-max 1.2", "--tlsv1.3"] {
                assertContains(try world.shell("\(curl) \(version) --cert \(uri)").output, "Subject: CN=\(key)")
            }
        }
    }

    func testProgramThatKeepsTheModuleLoadedOutlastsARestartAndARestore() throws {
        try add("ec")
        try world.cli("backup", "saved.backup")
        let host = try world.start([world.compile("Tests/Programs/pkcs11-host.c"), module]).awaitLine("1")
        func keys() throws -> String {
            host.signal(SIGUSR1)
            return try host.readLine()
        }
        try add("second")
        try world.restartBroker()
        XCTAssertEqual(try keys(), "2")
        try world.cli("reset", "--yes")
        XCTAssertEqual(try keys(), "failed")
        try world.cli("restore", "saved.backup")
        XCTAssertEqual(try keys(), "1")
        try world.cli("policy", "set", "accessRules", #"[{"service": "\#(Self.service)", "allow": ["a.b"]}]"#)
        XCTAssertEqual(try keys(), "failed")
        let ending = try host.finish(after: SIGTERM)
        XCTAssertEqual(ending.status, .exited(0), ending.errors)
    }

    func testLockAsksForThePasswordAndRulesTellProgramsApart() throws {
        let signing = sign(with: try add("ec"), "--mechanism ECDSA")
        try world.shell(signing)
        try world.cli("lock")
        assertContains(try world.shell("! APPKINETICS_ASKPASS=/bin/false \(signing)").errors, "cancelled")
        try world.forgetPrompts()
        try world.shell(signing)
        XCTAssertEqual(world.prompts.count, 1)

        try world.cli(
            "policy", "set", "accessRules", #"[{"service": "\#(Self.service)", "allow": ["com.example.tool"]}]"#)
        assertContains(try world.shell("! \(signing)").errors, "Policy does not let org.appkinetics.pkcs11")
        try world.addApp("com.example.tool", "--exec", "pkcs11-tool")
        try world.shell(signing)
        try world.cli("app", "block", "com.example.tool")
        assertContains(try world.shell("! \(signing)").errors, "is blocked")
    }
}
