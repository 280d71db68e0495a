import AppKinetics

/// Gets replies, and follows requests on their way. Only the first method is required.
public protocol GDServiceClientDelegate: AnyObject {
    /// A reply has arrived, and its files are in the Inbox. Where the request failed, the parameters are an `NSError`.
    func gdServiceClientDidReceive(
        from application: String, withParams params: Any, withAttachments attachments: [String],
        correspondingToRequestID requestID: String)
    /// A file of a request is on its way.
    func gdServiceClientDidStartSending(
        to application: String, withFilename filename: String, correspondingToRequestID requestID: String)
    /// The provider has the request, and its files may be deleted.
    func gdServiceClientDidFinishSending(
        to application: String, withAttachments attachments: [String], withParams params: Any,
        correspondingToRequestID requestID: String)
    /// A reply with this many files is arriving.
    func gdServiceClientWillStartReceiving(
        from application: String, numberOfAttachments attachments: UInt, forRequestID requestID: String)
    /// One of them is about to be stored at this path.
    func gdServiceClientWillStartReceiving(
        from application: String, attachmentPath path: String, fileSize size: NSNumber, forRequestID requestID: String)
}

extension GDServiceClientDelegate {
    public func gdServiceClientDidStartSending(to: String, withFilename: String, correspondingToRequestID: String) {}
    public func gdServiceClientDidFinishSending(
        to: String, withAttachments: [String], withParams: Any, correspondingToRequestID: String
    ) {}
    public func gdServiceClientWillStartReceiving(from: String, numberOfAttachments: UInt, forRequestID: String) {}
    public func gdServiceClientWillStartReceiving(
        from: String, attachmentPath: String, fileSize: NSNumber, forRequestID: String
    ) {}
}

/// The consumer's side.
///
/// ```swift
/// try GDServiceClient.send(
///     to: address, withService: "com.good.gdservice.transfer-file", withVersion: "1.0.0.0",
///     withMethod: "transferFile", withParams: nil, withAttachments: ["drafts/plan.md"],
///     bringServiceToFront: .GDENoForegroundPreference, requestID: nil)
/// ```
public final class GDServiceClient: NSObject {
    /// Makes the app's client object. All share one delegate.
    public override init() {}

    /// Gets the replies. It is held weakly.
    public var delegate: (any GDServiceClientDelegate)? {
        get { ConsumerAdapter.shared.delegate }
        set { ConsumerAdapter.shared.delegate = newValue }
    }

    /// Sends a request without waiting for the provider. What can be checked now is thrown; a later failure reaches the delegate.
    public static func send(
        to application: String, withService service: String, withVersion version: String, withMethod method: String,
        withParams params: Any?,
        withAttachments attachments: [String]?, bringServiceToFront option: GDTForegroundOption,
        requestID: UnsafeMutablePointer<NSString?>?
    ) throws {
        do {
            let request = ConsumerAdapter.OutgoingRequest(
                address: application, service: service, version: version, method: method,
                params: try Value(object: params), paths: attachments ?? [], foreground: option.preference)
            // The ID is set first, as a callback on another queue may come before this returns.
            requestID?.pointee = NSString(string: request.id)
            try ConsumerAdapter.shared.send(request)
        } catch {
            requestID?.pointee = nil
            throw NSError.services(error)
        }
    }

    /// Cancels a request that has not been delivered, or with nil all to that app. No callback follows for them.
    @discardableResult
    public static func cancelRequest(_ requestID: String?, toApplication application: String) -> Bool {
        ConsumerAdapter.shared.cancel(requestID, to: application)
    }

    /// Asks another app to come to the front. Without a display, `completion` gets false.
    public static func bring(toFront application: String, completion: @escaping (Bool) -> Void) throws {
        try GDService.bring(toFront: application, completion: completion)
    }
}
