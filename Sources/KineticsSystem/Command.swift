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

    /// What the program does with another that it runs and ends with. Signals go to that other one.
    package enum Wrapping: Sendable {
        case child
        /// It runs it in a process group that its child leads.
        case group
    }

    /// The number that `sideOutput` has in the program. A POSIX shell can name no descriptor above 9.
    package static let sideOutputNumber: Int32 = 3
    /// The number that the first of `extras` has.
    package static let firstExtraNumber: Int32 = TicketFile.number + 1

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
    /// Further descriptors for the program, which gets them in a row.
    package var extras: [Descriptor] = []
    /// Nil has the calling thread start it.
    package var parent: ParentThread?
    package var grouping: Grouping = .inherited
    /// What asks the program to end, when the task that waits for it is cancelled.
    package var stopSignal: Int32 = SIGTERM
    package var wrapping: Wrapping?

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
        let copies = try passDescriptors(by: &actions)
        var environment = environment
        if ticket != nil { environment[LaunchEnvironment.ticket] = String(TicketFile.number) }
        if let folder { ak_spawn_chdir(&actions, try folder.cString()) }
        configure(&attributes)

        let arguments = try CStringList(words)
        let variables = try CStringList(environment.map { "\($0.key)=\($0.value)" })
        var pid: pid_t = 0
        let program = try words[0].cString()
        var failure: Int32 = 0
        let spawn = {
            failure = posix_spawn(&pid, program, &actions, &attributes, arguments.pointers, variables.pointers)
        }
        if let parent { parent.run(spawn) } else { spawn() }
        withExtendedLifetime((arguments, variables, copies, self)) {}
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

    /// Returns descriptors that must stay open until the program has been started.
    private func passDescriptors(by actions: inout posix_spawn_file_actions_t) throws -> [Descriptor] {
        // An extra may have a number that another descriptor is moved to first, so copies from higher up are passed.
        let copies = try extras.map { extra in
            let number = try systemCall("pass on \(extra.name)") {
                fcntl(extra.number, F_DUPFD_CLOEXEC, Self.firstExtraNumber + Int32(extras.count))
            }
            return Descriptor(number, name: extra.name)
        }
        for (target, source) in zip(Int32(0)..., [input, output, errors]) {
            if let source {
                posix_spawn_file_actions_adddup2(&actions, source.number, target)
            } else {
                posix_spawn_file_actions_addopen(&actions, target, "/dev/null", O_RDWR, 0)
            }
        }
        var passed: [(source: Descriptor?, target: Int32)] = [
            (sideOutput, Self.sideOutputNumber), (ticket, TicketFile.number),
        ]
        passed += zip(copies, Self.firstExtraNumber...).map { ($0, $1) }
        var used: [Int32] = []
        for case (let source?, let target) in passed {
            posix_spawn_file_actions_adddup2(&actions, source.number, target)
            used.append(target)
        }
        let firstUnused = (used.max() ?? STDERR_FILENO) + 1
        for number in STDERR_FILENO + 1..<firstUnused where !used.contains(number) {
            posix_spawn_file_actions_addclose(&actions, number)
        }
        ak_spawn_close_from(&actions, firstUnused)
        return copies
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
