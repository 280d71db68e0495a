import AppKinetics
import KineticsSystem
import XCTest

/// A real home with a password and a consumer, and a certificate authority of the test's own.
class CredentialTestCase: PasswordTestCase {
    static let service: String = "org.appkinetics.credentials"
    static let filePassword: String = "pässword of the file"

    enum Key: String, CaseIterable {
        case rsa = "rsa:2048"
        case ec = "ec -pkeyopt ec_paramgen_curve:P-256"
    }

    override func setUp() async throws {
        try await super.setUp()
        try world.write("file-password", (Self.filePassword + "\n").utf8)
        world.environment["APPKINETICS_ASKPASS"] = try world.script(
            "askpass",
            """
            printf '%s\\n' "$1" >>\(world.folder)/prompts
            case $1 in *"of the file"*) cat \(world.folder)/file-password ;; *) echo \(World.password.shellWord) ;; esac
            """)
        try makeAuthority("ca")
    }

    func makeAuthority(_ name: String) throws {
        try world.shell(
            "openssl req -x509 -newkey \(Key.ec.rawValue) -nodes -keyout \(name).key -out \(name).pem -subj /CN=\(name) -days 9"
        )
    }

    /// Makes NAME.key, NAME.pem and NAME.p12. `days` are those of its validity, counted from now.
    func issue(
        _ name: String, key: Key = .ec, by authority: String = "ca", days: ClosedRange<Int> = -1...5,
        extensions: String = "",
        export: String = ""
    ) throws {
        try world.write(
            "ca.conf",
            """
            [ca]
            default_ca = own
            [own]
            database = index
            new_certs_dir = .
            rand_serial = yes
            default_md = sha256
            policy = any
            x509_extensions = leaf
            [any]
            commonName = supplied
            [leaf]
            basicConstraints = CA:FALSE
            \(extensions)
            """.utf8)
        try world.shell(
            """
            : >index; day() { date -u -d "$1 days" +%Y%m%d%H%M%SZ; }
            openssl req -newkey \(key.rawValue) -nodes -keyout \(name).key -out \(name).csr -subj /CN=\(name)
            openssl ca -batch -notext -config ca.conf -cert \(authority).pem -keyfile \(authority).key -in \(name).csr \
                -out \(name).pem -startdate "$(day \(days.lowerBound))" -enddate "$(day \(days.upperBound))"
            openssl pkcs12 -export -in \(name).pem -inkey \(name).key -certfile \(authority).pem -out \(name).p12 \
                -passout file:file-password \(export)
            """)
    }

    /// Returns its ID.
    @discardableResult
    func importFile(_ name: String) throws -> String {
        try XCTUnwrap(world.cli("credential", "import", name + ".p12", "--json").json[0]?["id"]?.string)
    }

    @discardableResult
    func add(_ name: String, key: Key = .ec) throws -> String {
        try issue(name, key: key)
        return try importFile(name)
    }

    var subjects: [String] {
        get throws {
            try world.cli("credential", "list", "--json").json.array?.compactMap { $0["subject"]?.string } ?? []
        }
    }

    /// Signs a file through the command line, and has OpenSSL check it. Returns the signer's subject.
    @discardableResult
    func signAndCheck(_ options: String = "", trusting authority: String = "ca.pem") throws -> String {
        try world.shell(
            """
            head -c 3000000 /dev/urandom >document
            appkinetics credential sign --as \(consumer) \(options) document >document.p7s
            openssl cms -verify -binary -inform DER -in document.p7s -content document -CAfile \(authority) -signer signer.pem -out /dev/null
            openssl x509 -in signer.pem -noout -subject -nameopt RFC2253
            """
        ).output.trimmed.replacing("subject=", with: "")
    }
}

extension Application {
    @discardableResult
    func askCredentials(_ method: String, _ params: Value = .null) async throws -> Value {
        try await call(CredentialTestCase.service, service: CredentialTestCase.service, method: method, params: params)
            .params
    }
}
