import Glibc

extension Command {
    /// Makes this process the program. It keeps its standard streams, its group and the descriptors that it inherited.
    package func replaceThisProcess() throws -> Never {
        var environment = environment
        if let ticket {
            try systemCall("pass on \(ticket.name)") { fcntl(ticket.number, F_SETFD, 0) }
            environment[LaunchEnvironment.ticket] = String(ticket.number)
        }
        if let folder {
            let path = try folder.cString()
            try systemCall("enter \(folder.quoted)") { chdir(path) }
            environment["PWD"] = folder
        }
        let program = try words[0].cString()
        let arguments = try CStringList(words)
        let variables = try CStringList(environment.map { "\($0.key)=\($0.value)" })

        // The program would inherit what this one ignores and blocks for its own sake. Other ignored signals, as under
        // nohup, are the parent's choice.
        let handlers = [SIGPIPE, SIGXFSZ].map { (number: $0, action: signal($0, SIG_DFL)) }
        var none = sigset_t()
        var blocked = sigset_t()
        sigemptyset(&none)
        pthread_sigmask(SIG_SETMASK, &none, &blocked)
        execve(program, arguments.pointers, variables.pointers)
        let failure = errno

        withExtendedLifetime((arguments, variables, self)) {}
        pthread_sigmask(SIG_SETMASK, &blocked, nil)
        for handler in handlers { signal(handler.number, handler.action) }
        throw startError(errno: failure)
    }
}
