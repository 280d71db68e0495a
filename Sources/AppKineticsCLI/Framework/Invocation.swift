import AppKinetics
import Glibc
import KineticsCatalog
import KineticsContainer
import KineticsProtocol
import KineticsSystem

/// What a running verb has to work with.
struct Invocation: Sendable {
    let arguments: Arguments
    let loop: EventLoop
    let interruption: Interruption
    /// See `WaitingPrompter`.
    var onConsentWait: @Sendable (Bool) -> Void = { _ in }

    /// Set by a verb that passes signals on to a program instead of being cancelled by them.
    static let signalDiversion: Guarded<(@Sendable (Int32) -> Void)?> = Guarded(nil)

    /// As the environment has it. Use `servedHome` to reach the data.
    var home: Home { get throws { try Home.locate() } }

    /// The home with the data folder that its broker uses, and with all its containers there.
    func servedHome() async throws -> Home {
        guard let welcome = try await administering({ $0.welcome }) else { return try home }
        try await home.bringContainersOver(to: welcome, on: loop, say: Console.say)
        return try home.served(by: welcome)
    }

    /// For a request that destroys data or sets it aside, and so has to wait its turn at the whole home.
    @discardableResult
    func askInTurn<Request: ControlRequest>(_ request: Request) async throws -> Request.Answer {
        try await HomeLock.whenFree(servedHome(), on: loop, onWait: Console.say) {
            try await administering { link in
                do {
                    return try await link.request(request)
                } catch let error as AppKineticsError where error.code == .brokerUnavailable {
                    let outlook =
                        "If it had begun this, it or the next broker finishes it. See whether with: appkinetics log"
                    throw AppKineticsError(error.code, "\(error.message)\n\(outlook)")
                }
            }
        }
    }

    func administering<Result>(_ body: (BrokerLink) async throws -> Result) async throws -> Result {
        try checkMayAdminister()
        let link = try await BrokerLink.administer(home, on: loop)
        defer { link.close() }
        return try await body(link)
    }

    @discardableResult
    func ask<Request: ControlRequest>(_ request: Request) async throws -> Request.Answer {
        try await administering { try await $0.request(request) }
    }

    var person: Person { get throws { Person(home: try home, prompter: prompter) } }

    var canPrompt: Bool { prompter.canAsk }

    var prompter: WaitingPrompter {
        var prompter = WaitingPrompter()
        prompter.onWaiting = Console.say
        prompter.onConsentWait = onConsentWait
        return prompter
    }

    /// Throws unless `--yes` was given, or the person says yes.
    func confirm(_ question: String) async throws {
        guard !arguments.has(Option.yes.name) else { return }
        guard Terminal.isAvailable else {
            throw UsageError("\(question) There is no terminal to ask on, so add --yes.")
        }
        guard try await Terminal().confirm(question) else {
            throw AppKineticsError(.promptCancelled, "Nothing was done.")
        }
    }

    /// How this command comes to act for an app.
    func authorizer(for bundleID: String) throws -> Authorizer {
        guard BuiltInApp(bundleID: bundleID)?.isService != true || arguments.value(Option.actAs.name) != bundleID else {
            throw AppKineticsError(
                .notAllowed,
                "\(bundleID) keeps secrets for your other apps, so no command acts as it. Name one of those.")
        }
        var authorizer = Authorizer(bundleID: bundleID, home: try home)
        // A sandbox has a socket of its own, which vouches for all that runs in it.
        authorizer.viaAdminSocket = !Self.isInSandbox
        authorizer.isResident = false
        authorizer.activation = .never
        authorizer.prompter = prompter
        authorizer.onRelocation = Console.say
        if arguments.has(Option.background.name) {
            authorizer.autonomy = .only
        } else {
            authorizer.autonomy = prompter.canAsk ? .never : .first
        }
        return authorizer
    }

    /// Runs `body` as the app that `--as` names, and closes it in good order.
    func acting<Result>(through custom: Authorizer? = nil, _ body: (Application) async throws -> Result) async throws
        -> Result
    {
        let app = try await (custom ?? authorizer(for: arguments.required(Option.actAs.name))).run()
        do {
            // A command is the app's user interface, which a block is there to shut. Serving is background work.
            if custom == nil, let restriction = app.restriction, restriction.code == .blocked { throw restriction }
            if Terminal.isAvailable { app.noteUserActivity() }
            let result = try await body(app)
            await app.close()
            return result
        } catch {
            await app.close(gracePeriod: .milliseconds(500))
            throw error
        }
    }

    /// All of standard input, or with `untilNewline` its first line. The wait can be cancelled.
    func readInput(limit: Int, untilNewline: Bool = false) async throws -> [UInt8] {
        var contents: [UInt8] = []
        var block = [UInt8](repeating: 0, count: 64 << 10)
        while !(untilNewline && contents.drop { $0 <= 0x20 }.contains(0x0A)) {
            do {
                try await loop.ready(.standardInput, for: .readable)
            } catch let error as AppKineticsError where error.systemCode == EPERM {
                // A regular file cannot be polled, and never makes its reader wait.
            }
            let count = try block.withUnsafeMutableBytes(Descriptor.standardInput.readSome)
            if count == 0 { break }
            contents += block[..<count]
            guard contents.count <= limit else {
                throw AppKineticsError(.limitExceeded, "Standard input is over the limit of \(limit.byteSize).")
            }
        }
        return contents
    }

    /// The parameters in a JSON operand, which is "-" for standard input. Without one they are null.
    func readParams(_ operand: String?) async throws -> Value {
        guard let operand else { return .null }
        let bytes = operand == "-" ? try await readInput(limit: Limits.parameterJSONBytes) : operand.nativeBytes
        // The start of a number is JSON too, so input that Ctrl-C has cut short could pass for the whole.
        try interruption.check()
        do {
            return try await Workers.run { _ in try JSONReader.read(bytes, source: "The parameters") }
        } catch let error as AppKineticsError where error.code == .invalidArgument {
            throw AppKineticsError(.invalidParams, error.message)
        }
    }

    /// Standard input, for a verb that reads a file from it.
    static func readableInput() throws -> Descriptor {
        guard fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE != O_WRONLY else {
            throw AppKineticsError(.invalidArgument, "Standard input is closed. Pipe the contents in, or name a file.")
        }
        return .standardInput
    }

    /// A file that a person wrote, or standard input for "-".
    func readDocument(_ path: String) async throws -> [UInt8] {
        guard path != "-" else { return try await readInput(limit: Limits.documentBytes) }
        return try await Workers.run { _ in try Files.read(path, limit: Limits.documentBytes) }
    }

    /// A key or code from standard input. A terminal is asked for it, with echo off.
    func readCode(_ name: String, missingIs code: AppKineticsError.Code = .invalidAccessKey) async throws -> String {
        if Descriptor.standardInput.isTerminal, Terminal.isAvailable {
            guard let typed = try await Terminal().ask("Enter the \(name): ", isSecret: true) else {
                throw Prompt.cancellation
            }
            return typed
        }
        let text = try TextDecoder.text(
            from: await readInput(limit: 4096, untilNewline: true), source: "Standard input"
        ).trimmed
        guard !text.isEmpty else {
            throw AppKineticsError(code, "Standard input holds no \(name). Pipe it in, or run this in a terminal.")
        }
        return text
    }
}
