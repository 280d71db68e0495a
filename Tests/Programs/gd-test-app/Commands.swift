import AppKineticsGD

class Commands {
    let runtime: GDiOS = GDiOS.sharedInstance()
    let files: GDFileManager = GDFileManager.default
    let samples: [String: Any] = [
        "one": 1,
        "native": [
            true, 1, 1.0, Int8(-2), Float(0.5), "é", Data([1]), NSNull(), Optional<Int>.none as Any, ["k": [UInt64(7)]],
        ] as [Any],
        "bridged": NSArray(array: [
            NSNumber(value: true), NSNumber(value: 1), NSNumber(value: 1.0), NSNumber(value: Int8(1)),
            NSString(string: "s"), NSData(), NSDictionary(dictionary: ["k": NSNumber(value: 0)]),
        ]),
        "date": ["when": [1, Date()] as [Any]],
        "huge": [UInt64.max],
    ]

    func obey(_ words: [String]) throws {
        switch words[0] {
        case "authorize": runtime.authorize()
        case "autonomously": report("autonomously", runtime.authorizeAutonomously())
        case "activate": runtime.programmaticAuthorize([.userIdentifier: words[1], .accessKey: words[2]])
        case "activated": report("activated", runtime.isActivated)
        case "send":
            var id: NSString?
            let service = words[2].components(separatedBy: "@") + ["1"]
            try GDServiceClient.send(
                to: words[1], withService: service[0], withVersion: service[1], withMethod: words[3],
                withParams: samples[words[4]],
                withAttachments: Array(words[5...]), bringServiceToFront: .GDENoForegroundPreference, requestID: &id)
            report("sent", id?.description ?? "")
        case "cancel":
            report(
                "cancelled", GDServiceClient.cancelRequest(words.count > 2 ? words[2] : nil, toApplication: words[1]))
        case "reply":
            try GDService.reply(
                to: nil, withParams: "late", bringClientToFront: .GDEPreferPeerInForeground, withAttachments: nil,
                requestID: words[1])
        case "bring": try GDService.bring(toFront: words[1]) { report("brought", $0) }
        case "write":
            try files.write(Data(words[2].utf8), toPath: words[1])
            report("written")
        case "read":
            report("read", files.contents(atPath: words[1]).map { String(decoding: $0, as: UTF8.self) } ?? "absent")
        case "files": try exerciseFiles()
        case "ported": try exercisePortedFiles()
        case "foreground": runtime.noteForeground()
        case "screen": report("screen", runtime.mayShow(screen: words[1]))
        case "logs": try obeyAsLogManager(Array(words.dropFirst()))
        case "sql":
            var database: OpaquePointer?
            let opened = sqlite3enc_open("notes.db", &database)
            report(
                "sql",
                "\(opened) \(database.map { sqlite3_exec($0, "CREATE TABLE t AS SELECT 'PLAINTEXT'", nil, nil, nil) } ?? -1)"
            )
            sqlite3_close(database)
        case "copySQL":
            var database: OpaquePointer?
            _ = sqlite3enc_open(":memory:", &database)
            let script = "ATTACH '\(words[1])' AS a; CREATE TABLE IF NOT EXISTS a.t (x); VACUUM a INTO '\(words[2])'"
            let result = sqlite3_exec(database, script, nil, nil, nil)
            sqlite3_close(database)
            report("copied", "\(result)", try files.contentsOfDirectory(atPath: NSHomeDirectory()))
        case "caches": report("caches", files.urls(for: .cachesDirectory, in: .userDomainMask).map(\.path))
        case "settings":
            let config = runtime.getApplicationConfig()
            report(
                "settings", config[GDAppConfigKeyUserId] ?? "", config[GDAppConfigKeyConfig] ?? "",
                runtime.getApplicationPolicy(), runtime.getApplicationPolicyString(),
                runtime.getAuthDelegate().address ?? "agent")
        case "providers":
            report(
                "providers",
                runtime.getServiceProviders().map {
                    "\($0.address ?? $0.serverCluster[0].server) \($0.services[0].serviceType)"
                })
        case "entitlement":
            runtime.getEntitlementVersions(for: words[1]) { versions, error in
                report("entitled", versions?.map(\.stringValue) ?? [error.map { "\(($0 as NSError).code)" } ?? ""])
            }
        case "block": runtime.executeBlock("b", withTitle: "Title", withMessage: "Text")
        case "unblock": runtime.executeUnblock("b")
        case "lock": report("locked", runtime.executeRemoteLock())
        case "passwd": report("passwd", runtime.showPreferenceUI(nil))
        case "passwdTwice": report("passwd", runtime.showPreferenceUI(nil), runtime.showPreferenceUI(nil))
        case "reauthenticate":
            GDAuthenticationManager.reauthenticate("Pay", message: "Now", timeoutInSeconds: Int(words[1]) ?? 0)
        default: report("unknown command")
        }
    }

    private func obeyAsLogManager(_ words: [String]) throws {
        let logs = GDLogManager.sharedInstance()
        let actions = [
            "detail": { logs.detailedLogging(for: 600) }, "start": logs.startUpload, "cancel": logs.cancelUpload,
            "suspend": logs.suspendUpload, "resume": logs.resumeUpload,
        ]
        let config = runtime.getApplicationConfig()
        let policy = [GDAppConfigKeyDetailedLogsOn, GDAppConfigKeyPreventUserDetailedLogs].map { "\(config[$0] ?? "")" }
        let results = words.map { "\(actions[$0]?() == true)" }
        report("logs", results, policy, "\(logs.uploadState) \(logs.uploadBytesSent) \(logs.reportPath ?? "-")")
    }

    /// In the SDK's own spellings.
    private func exercisePortedFiles() throws {
        let manager = GDFileManager.default()
        let documents = try manager.url(for: .documentDirectory, in: .userDomainMask, appropriateFor: nil, create: true)
        for name in ["a/skipped/x", "a/two words", "b"] {
            manager.createFile(atPath: documents.appendingPathComponent(name).path, contents: Data(name.utf8))
        }
        var walked: [String] = []
        let enumerator = manager.enumerator(atPath: NSHomeDirectory() + "/Documents")
        while let path = enumerator?.nextObject() as? String {
            walked.append("\(path):\(enumerator?.level ?? 0)")
            if path == "a/skipped" { enumerator?.skipDescendants() }
        }
        var handle = GDFileHandle()
        let nothing = handle.availableData
        handle = try URL(string: "/Documents/a/two%20words").map(GDFileHandle.init(forReadingFrom:)) ?? handle
        let urls = manager.enumerator(at: documents, includingPropertiesForKeys: nil)?.compactMap { ($0 as? URL)?.path }
        report(
            "ported", documents.path, walked, urls ?? [], "\(nothing.count)",
            String(decoding: handle.availableData, as: UTF8.self))
        report("disk", GDFileManager.getAbsoluteEncryptedPath("Documents/b") ?? "-")
        report("disk", GDFileManager.getAbsoluteEncryptedPath("absent") ?? "-")
    }

    private func exerciseFiles() throws {
        try files.createDirectory(atPath: "/a/b", withIntermediateDirectories: true)
        for (text, append) in [("hello", false), (" world", true)] {
            let output = try GDFileManager.getWriteStream("a/b/f", appendmode: append)
            _ = output.write(text, maxLength: text.utf8.count)
            output.close()
        }
        let handle = try GDFileHandle(forUpdating: URL(fileURLWithPath: "/a/b/f"))
        handle.write(Data("J".utf8))
        try handle.truncate(atOffset: handle.seekToEnd() - 1)
        try handle.write(contentsOf: Data("d!".utf8))
        try handle.close()
        try files.copyItem(atPath: "a", toPath: "c")
        try files.moveItem(atPath: "c/b/f", toPath: "c/g")
        try files.removeItem(atPath: "a")
        var buffer = [UInt8](repeating: 0, count: 64)
        let count = try GDFileManager.getReadStream("c/g").read(&buffer, maxLength: buffer.count)
        report(
            "files", String(decoding: buffer[..<count], as: UTF8.self), try files.subpathsOfDirectory(atPath: "/"),
            "\(try files.attributesOfItem(atPath: "c/g")[.size] ?? "")")
        attempt { try files.moveItem(atPath: "c/g", toPath: "c/b") }
        let reader = GDFileHandle(forReadingAtPath: "c/g")
        reader?.write(Data([0]))
        try reader?.close()
    }
}
