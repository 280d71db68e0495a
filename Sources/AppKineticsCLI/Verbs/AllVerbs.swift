extension Verb {
    /// In the order in which help lists them.
    static let all: [Verb] = [
        status, run,
        appInspect, appRegister, appList, appShow, appRemove,
        accessKeyIssue, activate,
        serviceList, serviceShow, serviceAdd, serviceRemove, serviceCheck, serviceDefault, providers,
        call, serve, open,
        filesList, filesPut, filesGet, filesRemove,
        policyShow, policySet, policyApply,
        unlock, agent,
    ]
}
