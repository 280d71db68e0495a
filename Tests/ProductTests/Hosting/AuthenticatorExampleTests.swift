import XCTest

final class AuthenticatorExampleTests: PasswordTestCase {
    func testExampleHasANewPasswordTypedTwice() throws {
        try world.addApp(provider, "--exec", World.program("authenticator"))
        try world.cli("policy", "set", "authDelegates", "[\"\(provider)\"]")
        try world.cli("lock")
        let terminal = try PseudoTerminal()
        let authenticator = try terminal.start([World.program("authenticator")], in: world)
        try terminal.answer("password for \(provider): ", with: World.password)
        try authenticator.awaitLine("Signed in.")

        let change = try world.start(["appkinetics", "passwd"])
        try terminal.answer("command line): ", with: World.password)
        for repetition in ["brand nwe", "brand new"] {
            try terminal.answer("new AppKinetics password: ", with: "brand new")
            try terminal.answer("again: ", with: repetition)
        }
        XCTAssertEqual(try change.finish().code, 0)
        assertContains(terminal.transcript, "did not match")
    }
}
