import CLinux
import Glibc

package enum ExitStatus: Hashable, Sendable, CustomStringConvertible {
    case exited(Int32)
    case killed(signal: Int32)
    /// The host of the library ignores SIGCHLD, or has collected the status itself.
    case unknown

    package init(waitStatus raw: Int32) {
        self = raw & 0x7F == 0 ? .exited(raw >> 8 & 0xFF) : .killed(signal: raw & 0x7F)
    }

    /// The status as a shell reports it.
    package var code: Int32 {
        switch self {
        case .exited(let code): code
        case .killed(let signal): 128 + signal
        case .unknown: 127
        }
    }

    package var description: String {
        switch self {
        case .exited(let code): "exited with status \(code)"
        case .killed(let signal): "was killed by signal \(signal)"
        case .unknown: "ended with an unknown status"
        }
    }

    /// Ends this process in the same way, so that its parent sees this status.
    package func endThisProcess() -> Never {
        guard case .killed(let number) = self else { _exit(code) }
        // A core dump of this process would be taken for that of the program which crashed.
        ak_set_dumpable(false)
        signal(number, SIG_DFL)
        var set = Watch.block([number])
        raise(number)
        pthread_sigmask(SIG_UNBLOCK, &set, nil)
        _exit(code)
    }
}
