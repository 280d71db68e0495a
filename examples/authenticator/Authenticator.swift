import AppKinetics
import Foundation

/// An authentication delegate with a login screen of its own, which here is only a banner on its terminal.
///
///     appkinetics policy set authDelegates '["com.example.authenticator"]'
@main
enum Authenticator {
    static func main() async throws {
        var options = AuthorizationOptions()
        options.prompter = { prompt in
            let banner = ["", "== Example Corp sign-in ==", prompt.problem, prompt.message + " "].compactMap { $0 }
                .joined(separator: "\n")
            // A prompter must not block the library's thread, so the reading has a thread of its own.
            return await withCheckedContinuation { answer in
                Thread.detachNewThread { answer.resume(returning: getpass(banner).map { String(cString: $0) }) }
            }
        }
        let app = try await Application.authorize(options: options)

        for await event in app.events where event.kind == .authorized || event.kind == .notAuthorized {
            try FileHandle.standardOutput.write(
                contentsOf: Data((event.kind == .authorized ? "Signed in.\n" : "Locked.\n").utf8))
        }
    }
}
