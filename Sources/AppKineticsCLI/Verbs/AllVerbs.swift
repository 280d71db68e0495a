extension Verb {
    /// In the order in which help lists them.
    static let all: [Verb] = [
        status, run,
        appRegister, appList, appShow, appRemove,
        accessKeyIssue, activate,
        call, serve,
        filesList, filesPut, filesGet, filesRemove,
        unlock, agent,
    ]
}
