import AppKinetics
import Foundation

/// An authentication delegate with a login screen of its own, which here is only a banner on its terminal.
///
///     appkinetics policy set authDelegates '["com.example.authenticator"]'
@main
enum Authenticator {
    static func main() async {
        do {
            try await run()
        } catch {
            try? FileHandle.standardError.write(contentsOf: Data("\(error)\n".utf8))
            exit(1)
        }
    }

    static func run() async throws {
        var options = AuthorizationOptions()
        options.prompter = { await ask($0) }
        let app = try await Application.authorize(options: options)

        for await event in app.events where event.kind == .authorized || event.kind == .notAuthorized {
            try FileHandle.standardOutput.write(
                contentsOf: Data((event.kind == .authorized ? "Signed in.\n" : "Locked.\n").utf8))
        }
        try await app.waitUntilClosed()
    }

    static func ask(_ prompt: Prompt) async -> String? {
        var problem = prompt.problem
        while true {
            let banner = ["", "== Example Corp sign-in ==", problem, prompt.message + " "].compactMap { $0 }
            guard let text = await readSecret(after: banner.joined(separator: "\n")) else { return nil }
            guard prompt.kind == .newPassword else { return text }
            guard let repeated = await readSecret(after: "Type it again: ") else { return nil }
            if repeated == text { return text }
            problem = "The two did not match."
        }
    }

    /// A prompter must not block the library's thread, so the reading has a thread of its own.
    static func readSecret(after question: String) async -> String? {
        await withCheckedContinuation { answer in
            Thread.detachNewThread { answer.resume(returning: getpass(question).map { String(cString: $0) }) }
        }
    }
}
