extension Verb {
    /// In the order in which help lists them. The parser, the completions and the manual page all come from this list.
    static let all: [Verb] = [
        status, run,
        appAdd, appInspect, appRegister, appList, appShow, appRun, appStart, appStop, appRestart, appLogs, appRemove,
        appLock, appUnlockKey, appBlock, appUnblock, appWipe, appDesktopEntry,
        accessKeyIssue, activate,
        serviceList, serviceShow, serviceAdd, serviceRemove, serviceCheck, serviceGenerate, serviceDefault, providers,
        call, serve, connect, open, publish, subscribe,
        filesList, filesPut, filesGet, filesRemove,
        credentialImport, credentialList, credentialRemove, credentialSign, credentialVerify,
        clipboardCopy, clipboardPaste, clipboardClear,
        policyShow, policySet, policyApply, consentList, consentGrant, consentRevoke,
        appPolicyInspect, appPolicyDefine, appPolicySet, appPolicyShow,
        entitlementList, entitlementGrant, entitlementWithdraw, permissionSign,
        lock, unlock, passwd, agent, recoveryCodeCreate, recover, reset,
        backup, restore, monitor, log, doctor, completions, manual,
    ]

    /// Those that only the broker runs.
    static let unlisted: [Verb] = [appSupervise, builtInCredentials, builtInClipboard]
}
