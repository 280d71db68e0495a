import AppKineticsGD

/// A consumer written as it would be for BlackBerry Dynamics, in Swift 5 mode.
class GreetingsClient: NSObject, GDiOSDelegate, GDServiceClientDelegate {
    let client: GDServiceClient = GDServiceClient()
    let serviceID: String = "com.good.gd.example.services.greetings"

    func start() {
        client.delegate = self
        GDiOS.sharedInstance().authorize(self)
    }

    func handle(_ anEvent: GDAppEvent) {
        if anEvent.type == .notAuthorized { finish(anEvent.message, status: 1) }
        guard anEvent.type == .authorized else { return }
        let providers = GDiOS.sharedInstance().getServiceProviders(
            for: serviceID, andVersion: "1.0.0", andServiceType: .application)
        guard let address = providers.first?.address else { finish("No app provides greetings.", status: 1) }
        GDFileManager.default.createFile(atPath: "note.txt", contents: Data("Good morning".utf8), attributes: nil)
        do {
            var requestID: NSString?
            try GDServiceClient.send(
                to: address, withService: serviceID, withVersion: "1.0.0", withMethod: "sendFiles", withParams: nil,
                withAttachments: ["note.txt"], bringServiceToFront: .GDENoForegroundPreference, requestID: &requestID)
        } catch {
            finish(error.localizedDescription, status: 1)
        }
    }

    func gdServiceClientDidReceive(
        from application: String, withParams params: Any, withAttachments attachments: [String],
        correspondingToRequestID requestID: String
    ) {
        if let greeting = params as? String { finish(greeting, status: 0) }
        finish((params as? NSError)?.localizedDescription ?? "The reply is not a greeting.", status: 1)
    }

    func finish(_ message: String, status: Int32) -> Never {
        print(message)
        exit(status)
    }
}

let client: GreetingsClient = GreetingsClient()
client.start()
RunLoop.main.run()
