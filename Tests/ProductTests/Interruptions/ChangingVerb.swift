/// A command that changes something, as it is given to a copy of `HomeTemplate`.
struct ChangingVerb {
    let words: [String]
    var input: String = ""
    var start: HomeTemplate.Start = .full
    /// Whether what it changes is the lock, which other verbs open in passing.
    var changesLock: Bool = false
    /// A command that has to come first.
    var preparation: [String]?

    init(_ line: String, input: String = "") {
        words = line.split(separator: " ").map(String.init)
        self.input = input
    }

    var name: String { words.joined(separator: " ") }

    static let verbsThatChangeNothing: [String] = [
        "status", "run", "app inspect", "app list", "app show", "service list", "service show", "service check",
        "providers", "serve", "open", "files ls", "policy show", "app-policy inspect", "app-policy show",
        "entitlement list", "agent", "monitor", "log", "doctor", "completions", "manual", "publish", "subscribe",
        "service generate", "app run", "connect", "app start", "app stop", "app restart", "app logs", "consent list",
        "credential list", "credential sign", "credential verify", "clipboard copy", "clipboard paste",
        "clipboard clear",
    ]

    static let backup: ChangingVerb = ChangingVerb("backup out/earlier.backup")

    static var restore: ChangingVerb {
        var verb = ChangingVerb("restore in/backup")
        verb.start = .empty
        return verb
    }

    static var onWholeHome: [ChangingVerb] {
        [
            backup, restore, ChangingVerb("reset --yes"), ChangingVerb("app wipe \(consumer) --yes"),
            ChangingVerb("passwd"), ChangingVerb("recovery-code create"),
        ]
    }

    static func all(for template: HomeTemplate) -> [ChangingVerb] {
        let pending = HomeTemplate.pending
        let shut = HomeTemplate.shut
        var lock = ChangingVerb("lock")
        lock.changesLock = true
        lock.preparation = ["unlock"]
        var unlock = ChangingVerb("unlock")
        unlock.changesLock = true
        let lines = [
            "backup out/new.backup", "app register --bundle-id com.example.new --scheme new", "app remove \(provider)",
            "app add --bundle-id \(consumer) --scheme new", "app remove \(provider) --wipe", "app lock \(consumer)",
            "app unlock-key \(shut)", "app block \(consumer)",
            "app unblock \(shut)", "app desktop-entry \(consumer)", "access-key issue \(pending) --user a@example.com",
            "activate --as \(pending) --easy", "service add in/new.json", "service remove com.example.old@1",
            "service default \(testService) \(provider)",
            "call --as \(consumer) \(testService) a --attach in/document --save out",
            "files put --as \(consumer) in/document note", "files put --as \(consumer) in/document new/inner/document",
            "files get --as \(consumer) note out/note", "files get --as \(consumer) note out/export --force",
            "files rm --as \(consumer) folder --recursive", "policy set idleTimeout 77", "policy apply in/policy.json",
            "app-policy define \(provider) in/new.xml", "app-policy set \(provider) old \"set\"",
            "entitlement grant com.example.extra", "entitlement withdraw \(provider) --yes",
            "permission sign \(consumer) background-authorize --embed", "consent grant \(consumer) \(testService)",
            "consent revoke \(consumer)", "credential import in/new.p12", "credential remove \(template.credentialID)",
        ]
        return onWholeHome + lines.map { ChangingVerb($0) } + [
            lock, unlock, ChangingVerb("activate --as \(pending) --user \(World.user)", input: template.accessKey),
            ChangingVerb("recover", input: template.recoveryCode.formatted),
            ChangingVerb("recover --as \(shut)", input: template.unlockKey),
        ]
    }
}
