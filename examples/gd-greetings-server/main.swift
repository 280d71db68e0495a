import AppKineticsGD

/// A provider written as it would be for BlackBerry Dynamics, in Swift 5 mode.
class GreetingsServer: NSObject, GDiOSDelegate, GDServiceDelegate {
    let service: GDService = GDService()

    func start() {
        service.delegate = self
        GDiOS.sharedInstance().authorize(self)
    }

    func handle(_ anEvent: GDAppEvent) {
        guard anEvent.type == .notAuthorized, !GDiOS.sharedInstance().state.isAuthorized else { return }
        print(anEvent.message)
        exit(1)
    }

    func gdServiceDidReceive(
        from application: String, forService service: String, withVersion version: String, forMethod method: String,
        withParams params: Any, withAttachments attachments: [String], forRequestID requestID: String
    ) {
        var greeting = "Hello, \(application)!"
        for path in attachments {
            greeting += " I have read \(GDFileManager.default.contents(atPath: path)?.count ?? 0) bytes."
            try? GDFileManager.default.removeItem(atPath: path)
        }
        try? GDService.reply(
            to: application, withParams: greeting, bringClientToFront: .GDENoForegroundPreference, withAttachments: nil,
            requestID: requestID)
    }
}

let server: GreetingsServer = GreetingsServer()
server.start()
RunLoop.main.run()
