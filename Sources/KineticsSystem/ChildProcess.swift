import CLinux
import Glibc
import KineticsModel

/// How to start a program. It gets no shell, no other descriptors, and a clean signal state.
package struct Command: Sendable {
    package enum Grouping: Sendable {
        case inherited
        case ownGroup
        case ownSession
        /// A group of its own, which is killed if this process ends before it has reaped the program.
        case tiedGroup
    }

    /// The number that `sideOutput` has in the program. A POSIX shell can name no descriptor above 9.
    package static let sideOutputNumber: Int32 = 3

    /// The program's path, then its arguments.
    package var words: [String]
    package var environment: [String: String]
    package var folder: String?
    /// Nil stands for /dev/null.
    package var input: Descriptor?
    package var output: Descriptor?
    package var errors: Descriptor?
    /// A further output, which the program gets only where it is set.
    var sideOutput: Descriptor?
    /// Also gets what `run` collects of the program's standard error, as it comes.
    package var errorReader: SideReader?
    /// A `TicketFile` for the program to inherit.
    package var ticket: Descriptor?
    package var grouping: Grouping = .inherited
    /// What asks the program to end, when the task that waits for it is cancelled.
    package var stopSignal: Int32 = SIGTERM
    /// Whether the program only runs another and ends with it. Signals then go to that other one.
    package var isWrapper: Bool = false

    package init(_ words: [String], environment: [String: String] = Environment.all) {
        self.words = words
        self.environment = environment
    }

    package func start() throws -> ChildProcess {
        let lifeline = grouping == .tiedGroup ? try Lifeline() : nil
        var actions = posix_spawn_file_actions_t()
        var attributes = posix_spawnattr_t()
        posix_spawn_file_actions_init(&actions)
        posix_spawnattr_init(&attributes)
        defer {
            posix_spawn_file_actions_destroy(&actions)
            posix_spawnattr_destroy(&attributes)
        }
        for (target, source) in zip(Int32(0)..., [input, output, errors]) {
            if let source {
                posix_spawn_file_actions_adddup2(&actions, source.number, target)
            } else {
                posix_spawn_file_actions_addopen(&actions, target, "/dev/null", O_RDWR, 0)
            }
        }
        if let sideOutput { posix_spawn_file_actions_adddup2(&actions, sideOutput.number, Self.sideOutputNumber) }
        var firstUnused: Int32 = sideOutput == nil ? 3 : Self.sideOutputNumber + 1
        var environment = environment
        if let ticket {
            posix_spawn_file_actions_adddup2(&actions, ticket.number, TicketFile.number)
            for number in firstUnused..<TicketFile.number { posix_spawn_file_actions_addclose(&actions, number) }
            firstUnused = TicketFile.number + 1
            environment[LaunchEnvironment.ticket] = String(TicketFile.number)
        }
        ak_spawn_close_from(&actions, firstUnused)
        if let folder { ak_spawn_chdir(&actions, try folder.cString()) }
        configure(&attributes)

        let arguments = try CStringList(words)
        let variables = try CStringList(environment.map { "\($0.key)=\($0.value)" })
        var pid: pid_t = 0
        let program = try words[0].cString()
        let failure = posix_spawn(&pid, program, &actions, &attributes, arguments.pointers, variables.pointers)
        withExtendedLifetime((arguments, variables, self)) {}
        guard failure == 0 else { throw startError(errno: failure) }
        return try ChildProcess(pid: pid, startedBy: self, lifeline: lifeline)
    }

    func startError(errno number: Int32) -> AppKineticsError {
        let error = AppKineticsError(errno: number, "run \(words[0].quoted)")
        guard [ENOENT, ENOEXEC, EACCES].contains(number), let fault = Script.fault(at: words[0]) else { return error }
        return AppKineticsError(error.code, fault)
    }

    /// Repeats `start` while the kernel refuses a program that is still being written, as during an upgrade.
    package static func whenWritten<Result>(on loop: EventLoop, _ start: () throws -> Result) async throws -> Result {
        let deadline = Instant.now + .seconds(5)
        while true {
            do {
                return try start()
            } catch let error as AppKineticsError where error.systemCode == ETXTBSY && Instant.now < deadline {
                try await loop.sleep(for: .milliseconds(20))
            }
        }
    }

    private func configure(_ attributes: inout posix_spawnattr_t) {
        var none = sigset_t()
        var all = sigset_t()
        sigemptyset(&none)
        sigfillset(&all)
        posix_spawnattr_setsigmask(&attributes, &none)
        posix_spawnattr_setsigdefault(&attributes, &all)
        let group: Int16 =
            switch grouping {
            case .inherited: 0
            case .ownGroup, .tiedGroup: Int16(POSIX_SPAWN_SETPGROUP)
            case .ownSession: AK_SPAWN_SETSID
            }
        posix_spawnattr_setflags(&attributes, Int16(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF) | group)
    }
}

final class CStringList {
    let pointers: [UnsafeMutablePointer<CChar>?]

    init(_ strings: [String]) throws { pointers = try strings.map { try $0.cString() }.map { strdup($0) } + [nil] }

    deinit { for pointer in pointers { free(pointer) } }
}

/// A started program. Its PID stays its own until it is reaped, which a host of the library may do behind its back.
package final class ChildProcess: Sendable {
    package let pid: Int32
    /// Readable once the process has ended.
    package let handle: Descriptor
    private let leadsGroup: Bool
    private let isWrapper: Bool
    private let stopSignal: Int32
    private let status: Guarded<ExitStatus?> = Guarded(nil)
    private let lifeline: Guarded<Lifeline?>

    fileprivate init(pid: Int32, startedBy command: Command, lifeline: Lifeline?) throws {
        self.lifeline = Guarded(lifeline)
        self.pid = pid
        leadsGroup = command.grouping != .inherited
        isWrapper = command.isWrapper
        stopSignal = command.stopSignal
        let opened: Descriptor?
        do {
            _ = try ignoring(ESRCH) { try lifeline?.attach(toGroup: pid) }
            opened = try ignoring(ESRCH) { try ProcessID.handle(for: pid) }
        } catch {
            kill(pid, SIGKILL)
            waitpid(pid, nil, 0)
            throw error
        }
        if opened == nil { status.withLock { $0 = .unknown } }
        // For a process that has been reaped already, a pipe with no writer is as ready as its handle would be.
        handle = try opened ?? Descriptor.pipe().reader
    }

    /// Signals the process, and its whole group where it leads one.
    package func signal(_ signal: Int32) {
        status.withLock { known in
            guard known == nil, isUnreaped else { return }
            if isWrapper {
                for child in children { kill(child, signal) }
            }
            // A wrapper stays for as long as its program does, so that one which will not end can still be killed.
            if !isWrapper || signal == SIGKILL { kill(leadsGroup ? -pid : pid, signal) }
        }
    }

    private var isUnreaped: Bool {
        var info = siginfo_t()
        return waitid(P_PID, id_t(pid), &info, WEXITED | WNOHANG | WNOWAIT) == 0
    }

    private var children: [Int32] {
        let list = (try? Files.read("/proc/\(pid)/task/\(pid)/children", limit: 4096)) ?? []
        return String(decoding: list, as: UTF8.self).fields(separatedBy: " ").compactMap { Int32($0) }
    }

    /// Collects the status. It blocks unless `handle` is readable.
    @discardableResult
    package func reap() -> ExitStatus {
        status.withLock { known in
            if let known { return known }
            var raw: Int32 = 0
            let reaped = try? systemCall("wait for a program") { waitpid(pid, &raw, 0) }
            let status = reaped == nil ? ExitStatus.unknown : ExitStatus(waitStatus: raw)
            known = status
            lifeline.withLock { $0 = nil }
            return status
        }
    }

    /// Waits for the end. Cancellation asks the process to stop, and kills it once `grace` has passed.
    package func wait(on loop: EventLoop, grace: Duration = .seconds(1)) async throws -> ExitStatus {
        do {
            try await loop.ready(handle, for: .readable)
            return reap()
        } catch {
            signal(stopSignal)
            // A task of its own, since this one is cancelled and could not wait.
            await Task(executorPreference: loop) {
                try? await loop.withTimeout(grace) { try await loop.ready(self.handle, for: .readable) }
            }.value
            signal(SIGKILL)
            reap()
            throw error
        }
    }
}
