import AppKineticsGD

class Callbacks: NSObject, GDiOSDelegate, GDServiceDelegate, GDServiceClientDelegate {
    let service: GDService = GDService()
    let client: GDServiceClient = GDServiceClient()

    func install() {
        service.delegate = self
        client.delegate = self
        GDiOS.sharedInstance().delegate = self
        _ = NotificationCenter.default.addObserver(forName: nil, object: nil, queue: nil) { notification in
            let info = notification.userInfo ?? [:]
            if let state = info[GDStateChangeKeyCopy] as? GDState {
                report(
                    "state", info[GDStateChangeKeyProperty] ?? "",
                    "\(state.isAuthorized) \(state.activationState) \(state.userInterfaceState)")
            } else if notification.name.rawValue.hasPrefix("GD") {
                report(
                    "notification", notification.name.rawValue,
                    info[GDReauthResultKey].map { "\($0)" } ?? info["sender"] ?? "")
            }
        }
    }

    func handle(_ anEvent: GDAppEvent) { report("event", "\(anEvent.type) \(anEvent.code)") }

    func gdServiceDidReceive(
        from: String, forService: String, withVersion: String, forMethod: String, withParams: Any,
        withAttachments: [String], forRequestID: String
    ) {
        precondition(Thread.isMainThread)
        let contents = withAttachments.map {
            String(decoding: GDFileManager.default.contents(atPath: $0) ?? Data("absent".utf8), as: UTF8.self)
        }
        report(
            "didReceive", from, forService, withVersion, forMethod, withParams, withAttachments, contents, forRequestID)
        let replies: [String: Any] = [
            "echo": withParams,
            "fail": NSError(domain: "Whatever", code: 5, userInfo: [NSLocalizedDescriptionKey: "No.", "retry": 3]),
            "unknown": NSError(
                domain: GDServicesErrorDomain, code: GDServicesErrorMethodNotFound,
                userInfo: [NSLocalizedDescriptionKey: "Not here."]),
        ]
        guard let reply = replies[forMethod] else { return }
        attempt {
            try GDService.reply(
                to: from, withParams: reply, bringClientToFront: .GDENoForegroundPreference,
                withAttachments: withAttachments, requestID: forRequestID)
        }
    }

    func gdServiceDidStartSending(to: String, withFilename: String, correspondingToRequestID: String) {
        report("didStartSending", to, withFilename)
    }
    func gdServiceDidFinishSending(
        to: String, withAttachments: [String], withParams: Any, correspondingToRequestID: String
    ) { report("didFinishSending", to, withAttachments) }
    func gdServiceWillStartReceiving(from: String, numberOfAttachments: UInt, forRequestID: String) {
        report("willReceive", from, "\(numberOfAttachments)")
    }
    func gdServiceWillStartReceiving(from: String, attachmentPath: String, fileSize: NSNumber, forRequestID: String) {
        report("willReceiveFile", attachmentPath, fileSize.stringValue)
    }

    func gdServiceClientDidReceive(
        from: String, withParams: Any, withAttachments: [String], correspondingToRequestID: String
    ) {
        report("clientDidReceive", from, withParams, withAttachments, correspondingToRequestID)
    }
    func gdServiceClientDidStartSending(to: String, withFilename: String, correspondingToRequestID: String) {
        report("clientDidStartSending", to, withFilename)
    }
    func gdServiceClientDidFinishSending(
        to: String, withAttachments: [String], withParams: Any, correspondingToRequestID: String
    ) { report("clientDidFinishSending", to, withAttachments) }
    func gdServiceClientWillStartReceiving(from: String, numberOfAttachments: UInt, forRequestID: String) {
        report("clientWillReceive", from, "\(numberOfAttachments)")
    }
    func gdServiceClientWillStartReceiving(
        from: String, attachmentPath: String, fileSize: NSNumber, forRequestID: String
    ) { report("clientWillReceiveFile", attachmentPath, fileSize.stringValue) }
}
