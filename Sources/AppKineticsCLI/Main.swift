import Glibc
import KineticsModel
import KineticsProtocol
import KineticsSystem

@main
enum Main {
    /// How long a verb has to clean up after a signal.
    private static let grace: Duration = .seconds(4)

    static func main() {
        signal(SIGPIPE, SIG_IGN)
        signal(SIGXFSZ, SIG_IGN)
        Descriptor.occupyStandardStreams()
        let parser = Parser(Environment.arguments, verbs: Verb.all, unlisted: Verb.unlisted)
        do {
            switch try parser.parse() {
            case .help(let verbs): try Output(json: nil, text: Help.text(for: verbs)).write(asJSON: false)
            case .version:
                try Output(json: ["version": .string(Product.version)], text: "appkinetics \(Product.version)").write(
                    asJSON: parser.wantsJSON)
            case .run(let verb, let arguments): try run(verb, arguments, asJSON: parser.wantsJSON)
            }
        } catch {
            exit(report(error, asJSON: parser.wantsJSON))
        }
    }

    /// A signal cancels the verb, so that it restores the terminal and removes its files, and then ends the process.
    private static func run(_ verb: Verb, _ arguments: Arguments, asJSON: Bool) throws -> Never {
        // Those that the parent had this process ignore, as nohup does, stay ignored.
        let signals = [SIGINT, SIGTERM, SIGHUP].filter { !isIgnored($0) }
        Watch.block(signals + [SIGCHLD])
        signal(SIGCHLD, SIG_DFL)
        let loop = try EventLoop.shared()
        let interruption = Interruption(by: signals, on: loop)
        let task = Task(executorPreference: loop) {
            do {
                let output = try await verb.run(
                    Invocation(arguments: arguments, loop: loop, interruption: interruption))
                // The loop has to stay free to hear a signal, however long the reader of the output takes.
                try await Workers.run { _ in
                    // Whoever has closed standard output does not want to hear how it went.
                    _ = try ignoring(EBADF) { try output.write(asJSON: asJSON) }
                }
                _exit(output.status)
            } catch {
                if let signal = interruption.signal { ExitStatus.killed(signal: signal).endThisProcess() }
                Workers.submit { _exit(report(error, asJSON: asJSON)) }
            }
        }
        let deadline = Alarm(on: loop) { ExitStatus.killed(signal: interruption.signal ?? SIGTERM).endThisProcess() }
        let watch = try loop.withLock {
            try Watch.signals(signals, on: loop) { signal in
                if let divert = Invocation.signalDiversion.value {
                    divert(signal)
                } else {
                    interruption.note(signal)
                    deadline.set(noLaterThan: .now + grace)
                    loop.post { task.cancel() }
                }
            }
        }
        while true { withExtendedLifetime(watch) { _ = pause() } }
    }

    private static func isIgnored(_ number: Int32) -> Bool {
        var action = sigaction()
        sigaction(number, nil, &action)
        return unsafeBitCast(action.__sigaction_handler.sa_handler, to: Int.self)
            == unsafeBitCast(SIG_IGN, to: Int.self)
    }

    /// Returns the exit status.
    private static func report(_ error: any Error, asJSON: Bool) -> Int32 {
        var fields: [String: Value]
        if let error = error as? ServiceError {
            Console.say(error.description)
            fields = [
                "domain": .string(error.domain), "code": .integer(Int64(error.code)), "name": "serviceError",
                "message": .string(error.message), "delivered": "yes",
            ]
            if !error.userInfo.isEmpty { fields["userInfo"] = .dictionary(error.userInfo) }
        } else {
            let failure =
                (error as? UsageError).map { AppKineticsError(.invalidArgument, $0.message) }
                ?? AppKineticsError(wrapping: error)
            // Whoever read the output has gone, as `head` does.
            guard failure.systemCode != EPIPE else { return 1 }
            let doubt = failure.delivered == .unknown ? "\nThe provider may or may not have got the request." : ""
            Console.say(failure.message + doubt)
            fields = [
                "domain": .string(AppKineticsError.domain), "code": .integer(Int64(failure.code.rawValue)),
                "name": .string(failure.code.name),
                "message": .string(failure.message), "delivered": .string(failure.delivered.rawValue),
            ]
        }
        if asJSON { try? Output(json: ["error": .dictionary(fields)], text: nil).write(asJSON: true) }
        return error is UsageError ? 2 : 1
    }
}
