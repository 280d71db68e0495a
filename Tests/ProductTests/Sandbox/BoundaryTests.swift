import AppKinetics
import Foundation
import KineticsProtocol
import KineticsSandbox
import KineticsSystem
import TestSupport
import XCTest

/// Sets up all that a sandbox must hide, and has a probe try each.
final class BoundaryTests: SandboxTestCase {
    private enum Kind: CaseIterable { case program, handler, worker }

    private var targets: [String: Value] = [:]
    private var listeners: [Descriptor] = []
    private var terminal: PseudoTerminal?

    private var probe: String { world.folder + "/app/probe" }

    override func setUp() async throws {
        try await super.setUp()
        let folder = world.folder
        let secret = randomBytes(8).hex
        try world.write(
            "app/probe", Files.read(Checkout.root + "/Tests/Programs/sandbox-probe.py", limit: 1 << 16), mode: 0o700)
        world.environment["XDG_RUNTIME_DIR"] = folder + "/runtime"
        world.environment["TOKEN"] = secret
        try world.restartBroker()
        for name in ["bus", "systemd/private", "wayland-0"] {
            try Files.makeFolder(Path.parent(of: "\(folder)/runtime/\(name)"))
            listeners.append(try UnixSocket.listen(at: "\(folder)/runtime/\(name)"))
        }
        let terminal = try PseudoTerminal()
        self.terminal = terminal
        let device = try XCTUnwrap(Files.status(terminal.path)).raw
        let list: [String: [String]] = [
            "admin": ["socket", world.home.adminSocket], "container": ["list", world.home.container(of: consumer)],
            "keyring": ["read", world.home.keyrings[0]], "registry": ["read", world.home.registry],
            "home": ["read", try world.write("diary", [1])], "bus": ["socket", folder + "/runtime/bus"],
            "systemd": ["socket", folder + "/runtime/systemd/private"], "loopback": ["port", try listenOnLoopback()],
            "abstract": ["abstract", try listenAbstractly()], "process": ["process", String(getpid())],
            "environment": ["environment", secret], "terminal": ["terminal", "\(device.st_dev) \(device.st_ino)"],
            "program": ["write", probe], "wayland": ["socket", folder + "/runtime/wayland-0"],
            "gpu": ["list", "/sys/devices"], "read": ["read", try world.write("shared/file", [1])],
            "write": ["write", folder + "/shared/file"],
        ]
        targets = list.mapValues { .array($0.map(Value.string)) }
        try world.addApp(boxed, "--provides", testService)
    }

    func testProbeReachesEverythingUnconfinedAndNothingFromASandbox() throws {
        for kind in Kind.allCases {
            XCTAssertEqual(try reached(as: kind, "--no-sandbox"), targets.keys.sorted(), "\(kind)")
            XCTAssertEqual(try reached(as: kind, "--sandbox"), [], "\(kind)")
        }
    }

    func testLaunchedHandlerAndWorkerReachNothing() throws {
        for options in ["-- \(probe)", "--worker -- \(probe) --worker"] {
            try world.shell("appkinetics app register --bundle-id \(boxed) --sandbox \(options)")
            XCTAssertEqual(try callProbe(), [], options)
        }
    }

    func testEachAllowanceOpensOnlyItsOwn() throws {
        let opened: KeyValuePairs<String, [String]> = [
            "network": AbstractSockets.canBeShutOut ? ["loopback"] : ["abstract", "loopback"], "read=shared": ["read"],
            "write=~/shared": ["read", "write"], "env=TOKEN": ["environment"], "wayland": ["wayland"], "gpu": ["gpu"],
        ]
        for (index, (allowance, names)) in opened.enumerated() {
            for kind in [Kind.program, index.isMultiple(of: 2) ? .handler : .worker] {
                XCTAssertEqual(
                    try reached(as: kind, "--sandbox --allow \(allowance.shellWord)"), names, "\(kind), \(allowance)")
            }
        }
    }

    func testAllowedVariableIsAmongNoArguments() throws {
        try world.cli(
            "app", "register", "--bundle-id", boxed, "--sandbox", "--allow", "env=TOKEN", "--exec",
            world.script("app/show", #"echo "$TOKEN"; cat /proc/1/cmdline | tr '\0' ' '"#))
        let lines = try world.cli("app", "run", boxed).output.fields(separatedBy: "\n")
        XCTAssertEqual(lines.first, world.environment["TOKEN"])
        assertContains(lines[1], "bwrap")
        XCTAssertFalse(lines[1].contains(lines[0]))
    }

    func testFilterShutsWhatNamespacesLeaveOpen() throws {
        let script = """
            import ctypes, errno, fcntl, os, pty, socket, struct, termios
            def outcome(attempt):
                try: return str(attempt())
                except OSError as error: return errno.errorcode[error.errno]
            def linger():
                with socket.socket() as client:
                    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 9))
                    return struct.unpack("ii", client.getsockopt(socket.SOL_SOCKET, socket.SO_LINGER, 8))[0]
            libc = ctypes.CDLL(None, use_errno=True)
            def call(number):
                libc.syscall(number, 0, 0, 0, 0, 0)
                return errno.errorcode[ctypes.get_errno()]
            print(sorted(os.listdir("/proc/self/fd")))
            print(outcome(lambda: fcntl.ioctl(os.pipe()[0], termios.TIOCSTI, b"x")), outcome(linger))
            print(outcome(lambda: socket.socket(socket.AF_VSOCK)), call(425), libc.unshare(0x10000000))
            print(call({"x86_64": 250, "aarch64": 219}[os.uname().machine]))
            """
        try world.cli(
            "app", "register", "--bundle-id", boxed, "--sandbox", "--exec", World.python, "--",
            world.write("app/filter.py", script.utf8))
        // Descriptor 3 is the listing's own, and 29 the ticket.
        XCTAssertEqual(
            try world.cli("app", "run", boxed).output,
            "['0', '1', '2', '29', '3']\nEPERM 0\nEAFNOSUPPORT ENOSYS -1\nENOSYS\n")
    }

    /// Runs the probe from a terminal, as a user would by hand.
    private func reached(as kind: Kind, _ options: String) throws -> [String] {
        let commands: [Kind: String] = [
            .program: "--exec \(probe)", .handler: "-- \(probe)", .worker: "--worker -- \(probe) --worker",
        ]
        try world.shell("appkinetics app register --bundle-id \(boxed) \(options) \(commands[kind] ?? "")")
        let terminal = try XCTUnwrap(terminal)
        let run = ["sh", "-c", #"exec appkinetics app run "$@" 2>/dev/tty"#, "sh", boxed]
        guard kind != .program else {
            return try terminal.start(run + ["--", "\(Value.dictionary(targets))"], in: world).finish().json.decode()
        }
        let server = try terminal.start(run, in: world).awaitLine("ready")
        defer { _ = try? server.finish(after: SIGTERM) }
        return try callProbe()
    }

    private func callProbe() throws -> [String] {
        try world.cli("call", "--as", consumer, "--to", boxed, testService, "probe", "\(Value.dictionary(targets))")
            .json.decode()
    }

    private func listenOnLoopback() throws -> String {
        var address = sockaddr_in(
            sin_family: sa_family_t(AF_INET), sin_port: 0, sin_addr: in_addr(s_addr: inet_addr("127.0.0.1")),
            sin_zero: (0, 0, 0, 0, 0, 0, 0, 0))
        try listen(at: &address, in: AF_INET, size: MemoryLayout<sockaddr_in>.size)
        return String(UInt16(bigEndian: address.sin_port))
    }

    private func listenAbstractly() throws -> String {
        let name = "appkinetics-test-" + randomBytes(8).hex
        var address = sockaddr_un()
        address.sun_family = sa_family_t(AF_UNIX)
        withUnsafeMutableBytes(of: &address.sun_path) { $0.copyBytes(from: [0] + name.utf8) }
        try listen(at: &address, in: AF_UNIX, size: MemoryLayout<sa_family_t>.size + 1 + name.utf8.count)
        return name
    }

    /// The address gets what the kernel has chosen.
    private func listen(at address: inout some BitwiseCopyable, in family: Int32, size: Int) throws {
        let type = Int32(SOCK_STREAM.rawValue | SOCK_CLOEXEC.rawValue)
        let listener = Descriptor(try systemCall("make a socket") { socket(family, type, 0) }, name: "a listener")
        var length = socklen_t(size)
        try withUnsafeMutableBytes(of: &address) { bytes in
            let pointer = try XCTUnwrap(bytes.baseAddress).assumingMemoryBound(to: sockaddr.self)
            try systemCall("bind") { bind(listener.number, pointer, length) }
            try systemCall("listen") { Glibc.listen(listener.number, 64) }
            try systemCall("find the address") { getsockname(listener.number, pointer, &length) }
        }
        listeners.append(listener)
    }
}
