// swift-format-ignore-file: AlwaysUseLowerCamelCase

import AppKinetics
import KineticsProtocol
import KineticsSystem

/// The service of the front request, by which a provider asks its consumer for the screen.
public let GDFrontRequestService: String = ForegroundService.frontRequest.service
/// The method of the front request.
public let GDFrontRequestMethod: String = ForegroundService.frontRequest.method

/// Which app should be in front after a request or a reply.
public enum GDTForegroundOption: Int, Sendable {
    case GDEPreferMeInForeground, GDEPreferPeerInForeground, GDENoForegroundPreference

    var preference: Foreground {
        switch self {
        case .GDEPreferMeInForeground: .sender
        case .GDEPreferPeerInForeground: .receiver
        case .GDENoForegroundPreference: .noPreference
        }
    }
}

/// Gets the requests for every service that the app is registered with. Only the first method is required.
public protocol GDServiceDelegate: AnyObject {
    /// A request has arrived, and its files are in the Inbox.
    func gdServiceDidReceive(
        from application: String, forService service: String, withVersion version: String, forMethod method: String,
        withParams params: Any, withAttachments attachments: [String], forRequestID requestID: String)
    /// A file of a reply is on its way.
    func gdServiceDidStartSending(
        to application: String, withFilename filename: String, correspondingToRequestID requestID: String)
    /// A reply has left, and its files may be deleted.
    func gdServiceDidFinishSending(
        to application: String, withAttachments attachments: [String], withParams params: Any,
        correspondingToRequestID requestID: String)
    /// A request with this many files is arriving.
    func gdServiceWillStartReceiving(
        from application: String, numberOfAttachments attachments: UInt, forRequestID requestID: String)
    /// One of them is about to be stored at this path.
    func gdServiceWillStartReceiving(
        from application: String, attachmentPath path: String, fileSize size: NSNumber, forRequestID requestID: String)
}

extension GDServiceDelegate {
    public func gdServiceDidStartSending(to: String, withFilename: String, correspondingToRequestID: String) {}
    public func gdServiceDidFinishSending(
        to: String, withAttachments: [String], withParams: Any, correspondingToRequestID: String
    ) {}
    public func gdServiceWillStartReceiving(from: String, numberOfAttachments: UInt, forRequestID: String) {}
    public func gdServiceWillStartReceiving(
        from: String, attachmentPath: String, fileSize: NSNumber, forRequestID: String
    ) {}
}

/// The provider's side. The app serves once it is authorized and a delegate is set.
///
/// ```swift
/// let service = GDService()
/// service.delegate = self
/// ```
public final class GDService: NSObject {
    /// Makes the app's service object. All share one delegate.
    public override init() {}

    /// Gets the requests. It is held weakly.
    public var delegate: (any GDServiceDelegate)? {
        get { ProviderAdapter.shared.delegate }
        set { ProviderAdapter.shared.delegate = newValue }
    }

    /// Answers a request, once. An `NSError` as the parameters fails it. A reply to an unknown ID is logged and dropped.
    public static func reply(
        to application: String?, withParams params: Any?, bringClientToFront option: GDTForegroundOption,
        withAttachments attachments: [String]?, requestID: String
    ) throws {
        do {
            try ProviderAdapter.shared.reply(
                to: application, requestID: requestID, params: params, paths: attachments ?? [],
                foreground: option.preference)
        } catch {
            throw NSError.services(error)
        }
    }

    /// Asks another app to come to the front. Without a display, `completion` gets false.
    public static func bring(toFront application: String, completion: @escaping (Bool) -> Void) throws {
        let runtime = Runtime.shared
        let completion = UnsafeTransfer(completion)
        do {
            let app = try runtime.application()
            try runtime.checkAddress(application, for: app)
            runtime.start {
                let isDone = Environment.hasDisplay() ? (try? await app.bringToFront(application)) != nil : false
                runtime.post { completion.content(isDone) }
            }
        } catch {
            throw NSError.services(error)
        }
    }
}
