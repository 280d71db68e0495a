import CSeccomp
import Glibc
import KineticsModel
import KineticsSystem

/// The seccomp filter. It shuts the ways out that namespaces leave open, and parts of the kernel that no app needs.
enum CallFilter {
    /// These are refused as if the kernel lacked them, which programs are ready for.
    private static let absentCalls: [String] = [
        // The session's keyring belongs to no namespace.
        "add_key", "keyctl", "request_key",
        // What goes through a ring passes no filter.
        "io_uring_setup", "io_uring_enter", "io_uring_register",
        "bpf", "perf_event_open", "userfaultfd", "syslog", "open_by_handle_at", "fanotify_init",
    ]
    private static let forbiddenCalls: [String] = [
        "ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd", "setns", "unshare", "chroot", "pivot_root",
        "mount", "umount2", "fsopen", "fspick", "fsmount", "fsconfig", "open_tree", "move_mount", "mount_setattr",
    ]
    /// Others, such as that by which a virtual machine reaches its host, belong to no network namespace.
    private static let socketFamilies: [Int32] = [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK]
    /// `TIOCSTI` and `TIOCLINUX`, which put text into a terminal's input.
    private static let forbiddenControls: [UInt64] = [0x5412, 0x541C]

    /// The program for the kernel.
    static func compile() throws -> [UInt8] {
        guard let filter = seccomp_init(SCMP_ACT_ALLOW) else { throw failure(ENOMEM) }
        defer { seccomp_release(filter) }
        func refuse(_ call: String, with number: Int32, where conditions: scmp_arg_cmp...) throws {
            let result = seccomp_rule_add_array(
                filter, ak_seccomp_failure(number), seccomp_syscall_resolve_name(call), UInt32(conditions.count),
                conditions)
            guard result == 0 else { throw failure(-result) }
        }
        for call in absentCalls { try refuse(call, with: ENOSYS) }
        for call in forbiddenCalls { try refuse(call, with: EPERM) }
        for control in forbiddenControls { try refuse("ioctl", with: EPERM, where: argument(1, is: control)) }
        let highest = socketFamilies.max() ?? 0
        for family in 0..<highest where !socketFamilies.contains(family) {
            try refuse("socket", with: EAFNOSUPPORT, where: argument(0, is: UInt64(family)))
        }
        try refuse(
            "socket", with: EAFNOSUPPORT,
            where: scmp_arg_cmp(arg: 0, op: SCMP_CMP_GT, datum_a: UInt64(highest), datum_b: 0))
        // Whoever is sent a lingering socket would block in closing it. Network libraries expect this call to succeed.
        try refuse(
            "setsockopt", with: 0, where: argument(1, is: UInt64(SOL_SOCKET)), argument(2, is: UInt64(SO_LINGER)))

        let file = try Descriptor.inMemory()
        let result = seccomp_export_bpf(filter, file.number)
        guard result == 0 else { throw failure(-result) }
        lseek(file.number, 0, SEEK_SET)
        return try file.readToEnd(limit: 1 << 20)
    }

    /// The kernel ignores the upper half of such an argument, so the filter has to as well.
    private static func argument(_ index: UInt32, is value: UInt64) -> scmp_arg_cmp {
        scmp_arg_cmp(arg: index, op: SCMP_CMP_MASKED_EQ, datum_a: 0xFFFF_FFFF, datum_b: value)
    }

    private static func failure(_ number: Int32) -> AppKineticsError {
        AppKineticsError(errno: number, "make the sandbox's filter with libseccomp")
    }
}
