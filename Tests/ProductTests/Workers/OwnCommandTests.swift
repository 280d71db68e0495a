import AppKinetics
import KineticsSystem
import XCTest

/// The commands that a handler or worker runs as its own app, while the home is locked.
final class OwnCommandTests: PasswordTestCase {
    private let own: String = "com.example.own"
    /// In a script, `own` is `appkinetics --as ITSELF`, and `ask` calls the test app.
    private let prelude: String = """
        own() { appkinetics --as com.example.own "$@"; }
        ask() { own call \(testService) "$@"; }

        """

    /// Runs the script in a handler, and returns the reader of what it prints.
    private func startInHandler(_ script: String) throws -> LineReader {
        try world.write("script", (prelude + script).utf8)
        try world.shell("mkfifo output")
        let output = LineReader(try Files.open(world.folder + "/output", O_RDONLY | O_NONBLOCK))
        let handler = ["bash", "-c", "exec bash script >output 2>&1"]
        try world.start(["appkinetics", "serve", "--as", own, "--"] + handler).awaitLine("ready")
        try world.cli("call", "--as", consumer, "com.example.run", "go", "--no-reply")
        return output
    }

    /// What the script prints in a handler while the home is locked. No prompt may come.
    private func runLocked(_ script: String) throws -> String {
        let output = try startInHandler("appkinetics lock >/dev/null; rm -f prompts\n\(script)")
        XCTAssertNil(try output.read(upTo: "\u{0}"))
        XCTAssertEqual(world.prompts, [])
        return output.rest
    }

    /// The script must print the same by itself as in a handler. Returns that.
    private func compare(_ script: String) throws -> String {
        let inFolder = { (name: String) in "mkdir \(name); cd \(name)\n\(script)" }
        let direct = try world.start(["bash", "-c", "exec 2>&1\n" + prelude + inFolder("direct")]).finish().output
        XCTAssertEqual(try runLocked(inFolder("served")), direct)
        return direct
    }

    override func setUp() async throws {
        try await super.setUp()
        try world.addApp(own, "--provides", "com.example.run")
    }

    func testFilesVerbsSayTheSame() throws {
        let output = try compare(
            """
            head -c 2097152 /dev/urandom >big; : >empty
            own files put big a/ --json; own files put empty; echo text | own files put - a/b/text
            own files get a/big copy --json; cmp big copy && echo same; own files get a/big copy; own files get empty
            own files get a/b/text; own files get missing --json; own files put big ../up --json
            own files ls --json | sed 's/"modified":"[^"]*"//g'; own files ls a/b/text | wc -c
            own files rm a; own files rm a --recursive --json; own files rm empty; own files ls
            """)
        for part in ["same\n", "already exists", "text\n", "fileNotFound", "invalidPath", "is not empty"] {
            assertContains(output, part)
        }
    }

    func testCallsSayTheSame() throws {
        try world.addProvider()
        let output = try compare(
            """
            ask echo '[1, 1.0, {"$base64": "AP8="}]'; ask describe | cut -d , -f 1,2,4-; ask record 1 --no-reply
            ask fail 1 --json; ask nothing --json; ask echo --to com.example.absent --json; ask echo --to 'no name' --json
            own call com.example.tset echo --json; ask wait 1 --timeout 0.3 --json
            head -c 3000000 /dev/urandom >big
            echo piped | ask echo --attach big --attach - --attach-name big --save out --list-saved
            cmp big out/big && cat 'out/big (2)'; ask echo --attach big
            ask count '{"count": 3, "then": "end"}' --stream; ask count '{"count": 2, "then": "fail"}' --stream --json
            ask count '{"count": 1, "then": "wait"}' --stream --timeout 0.3 --json
            ask count '{"count": 450, "filesEvery": 1}' --stream | tail -n 1
            ask count '{"count": 2, "filesEvery": 1}' --stream --save items --list-saved; ask count {} --stream | head -n 1
            appkinetics providers \(testService) --json
            """)
        for part in [
            "No luck", "Did you mean", "timedOut", "piped\n", "2\n\"end\"\n", "449\n", "items/n (2)", "isDefault",
        ] {
            assertContains(output, part)
        }
    }

    func testTopicsAndConnectSayTheSame() throws {
        let output = try compare(
            """
            mkfifo said; appkinetics --as \(own) subscribe com.example.saved >events 2>said & read -r word <said
            own publish com.example.saved 1; own publish com.example.saved 2; kill $!; wait $!; echo "$word $?"; cat events
            printf '%s\\n' '{"jsonrpc":"2.0","id":1,"method":"files.list"}' | own connect; echo "connect $?"
            """)
        for part in ["ready 0\n", #"{"params":2,"#, "[]}\nconnect 0\n"] {
            assertContains(output, part)
        }
    }

    func testURLIsOpenedWithTheHandlersOwnToken() throws {
        try world.addApp("com.example.viewer", "--scheme", "view")
        try world.shell("mkfifo viewed")
        let viewed = LineReader(try Files.open(world.folder + "/viewed", O_RDWR))
        let viewer = ["sh", "-c", "echo $XDG_ACTIVATION_TOKEN $APPKINETICS_SENDER >viewed"]
        try world.start(["appkinetics", "serve", "--as", "com.example.viewer", "--"] + viewer).awaitLine("ready")
        let output = try startInHandler(
            """
            mv \(world.home.adminSocket) hidden; XDG_ACTIVATION_TOKEN=token own open view://a --json
            own open nowhere://a --json 2>/dev/null
            """)
        XCTAssertEqual(try output.read(upTo: "\n"), #"{"scheme":"view"}"# + "\n")
        XCTAssertEqual(try json(XCTUnwrap(output.read(upTo: "\n"))).at("error", "name"), "applicationNotFound")
        XCTAssertEqual(try viewed.read(upTo: "\n"), "token \(own)\n")
    }

    func testDataLeakagePolicyAndABlockBindThem() throws {
        try world.addProvider()
        try world.cli("files", "--as", own, "put", "-", "empty")
        try world.cli("policy", "apply", "-", input: #"{"preventDataLeakageOut": true, "preventDataLeakageIn": true}"#)
        let output = try compare(
            """
            : >plain; own files get empty; own files get empty out; own files put plain
            ask echo --attach plain; ask echo --save out; ls
            echo '{"jsonrpc":"2.0","id":1,"method":"files.read","params":{"path":"empty"}}' | own connect
            appkinetics app block \(own) >/dev/null; own files ls --json; appkinetics app unblock \(own) >/dev/null
            """)
        XCTAssertEqual(output.matches(of: /preventDataLeakage(In|Out) forbids/).count, 6, output)
        assertContains(output, #""name":"blocked""#)
    }

    func testManyRunAtOnceAndFromPythonWithoutTheAdminSocket() throws {
        try world.addProvider()
        let output = try runLocked(
            """
            mv \(world.home.adminSocket) hidden
            for n in $(seq 20); do echo $n | own files put - many/$n & done; wait
            /usr/bin/python3 -c 'import subprocess; subprocess.run("appkinetics files --as \(own) get many/20".split())'
            own files ls many | wc -l; own call \(testService)@1 echo 1; appkinetics providers \(testService) | wc -l
            """)
        XCTAssertEqual(output, "20\n21\n1\n2\n")
    }

    func testServeOpensNoPathForConnect() throws {
        let operations = [
            #""files.import","params":{"from":"/etc/passwd","path":"a"}"#,
            #""call","params":{"to":"a.b","service":"a.b","method":"m","attachments":[{"path":"/etc/passwd"}]}"#,
            #""provide","params":{"service":"com.example.other"}"#,
        ]
        let lines = operations.map { #"echo '{"jsonrpc":"2.0","id":1,"method":\#($0)}' | own connect"# }
        let answers = try runLocked(lines.joined(separator: "\n")).fields(separatedBy: "\n").map(json)
        XCTAssertEqual(answers.map { $0.at("error", "data", "name") }, ["notAllowed", "notAllowed", "notAllowed"])
    }

    func testOnlyDescendantsGetInAndOnlyAsTheirOwnApp() throws {
        let output = try startInHandler(
            """
            appkinetics lock >/dev/null; appkinetics files --as \(consumer) ls --background --json 2>/dev/null
            APPKINETICS_SERVE_APP=\(consumer) appkinetics files --as \(consumer) ls --background --json 2>/dev/null
            APPKINETICS_HOME=$PWD/other own files ls --json 2>/dev/null
            echo "$APPKINETICS_SERVE_SOCKET"
            """)
        for name: Value in ["locked", "locked", "brokerUnavailable"] {
            XCTAssertEqual(try json(XCTUnwrap(output.read(upTo: "\n"))).at("error", "name"), name)
        }
        let path = try XCTUnwrap(output.read(upTo: "\n")).trimmed
        let stranger = LineReader(try UnixSocket.connect(to: path))
        XCTAssertNil(try stranger.read(upTo: "\n"))
        try expectRefusal(
            "files", "--as", own, "ls", "--background",
            variables: ["APPKINETICS_SERVE_APP": own, "APPKINETICS_SERVE_SOCKET": path], is: "locked", saying: own)
    }

    func testKilledCommandCancelsItsCallAndAnInterruptedPutStoresNothing() throws {
        let slow = try world.addProvider()
        let output = try startInHandler(
            """
            appkinetics call --as \(own) \(testService) wait 1 & echo $!; wait $! 2>/dev/null
            mkfifo input; appkinetics files --as \(own) put - half <input & exec 5>input
            head -c 1M /dev/zero >&5; kill $!; exec 5>&-; wait $! 2>/dev/null; own files ls --json
            """)
        let caller = try XCTUnwrap(Int32(XCTUnwrap(output.read(upTo: "\n")).trimmed))
        try slow.awaitLine("started 1")
        kill(caller, SIGKILL)
        try slow.awaitLine("cancelled 1")
        XCTAssertNil(try output.read(upTo: "\u{0}"))
        XCTAssertEqual(output.rest.fields(separatedBy: "\n").last, "[]")
    }

    func testWorkersCommandsGoThroughItsServeToo() throws {
        let script = "appkinetics lock; rm -f prompts; echo kept | own files put - note; own files get note"
        try world.shell("mkfifo output")
        let output = LineReader(try Files.open(world.folder + "/output", O_RDWR))
        let worker = ["bash", "-c", prelude + "{ \(script); } | tail -n 1 >output; read -r line"]
        try world.start(["appkinetics", "serve", "--as", own, "--worker", "--"] + worker).awaitLine("ready")
        XCTAssertEqual(try output.read(upTo: "\n"), "kept\n")
        XCTAssertEqual(world.prompts, [])
    }
}
