import KineticsSystem
import TestSupport
import XCTest

extension World {
    static let python: String = "/usr/bin/python3"

    /// Lets the world's programs find the library that was built and the checkout's Python package.
    /// It counts for launched apps only if the broker is started afterwards.
    func useLibrary() throws {
        try XCTSkipUnless(
            Files.exists(Self.program("libappkinetics.so.0")), "libappkinetics is not linked. Run these with: make test"
        )
        environment["LD_LIBRARY_PATH"] = Self.program("")
        environment["PYTHONPATH"] = "\(Checkout.root)/python:\(Self.program(""))"
        environment["PYTHONDONTWRITEBYTECODE"] = "1"
    }

    /// Compiles a C file of the checkout, with the address sanitizer, and returns the program's path.
    func compile(_ source: String) throws -> String {
        let program = "\(folder)/\(Path.name(of: source).dropLast(2))"
        // A sanitized library needs the runtime of the toolchain that built it.
        let compiler = isSanitized ? "clang" : "gcc"
        // That toolchain's thread sanitizer calls into Dispatch, which is among Swift's libraries.
        let dispatch = Environment["SWIFT_LIBRARIES"].map {
            ["-L\($0)", "-Wl,-rpath,\($0)", "-ldispatch", "-lBlocksRuntime"]
        }
        var words = [
            compiler, "-std=gnu11", "-g", "-Wall", "-Wextra", "-Werror",
            "-fsanitize=" + (Environment["SANITIZER"] ?? "address"), "-pthread", "-o", program,
            "-I\(Checkout.root)/Sources/CAppKinetics/include", "\(Checkout.root)/\(source)",
            Self.program("libappkinetics.so.0"),
        ]
        words += dispatch ?? []
        _ = try Self.succeeded(start(words).finish(), words)
        return program
    }
}
