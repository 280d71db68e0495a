import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Reads the requests of one channel and runs their handlers. The channel decides all else about them.
package protocol RequestRunner: AnyObject {
    /// Puts into words the code with which the broker has refused a request.
    func refusal(numbered code: Int, of route: Route) -> AppKineticsError

    /// A throw refuses the request, which then counts as not delivered. Nil says that a send needs nothing more.
    /// Otherwise the runner owes the channel exactly one `finish`, even if the work is cancelled, and must not call it
    /// from here.
    func start(_ request: IncomingMessage, leases: [DescriptorLease], deadline: Instant, on channel: ProviderChannel)
        throws -> Work?
}

/// A request that a runner has taken.
package struct Work {
    /// The memory that the request takes until it is finished.
    let size: Int
    let handler: any Cancellable

    package init(size: Int, handler: any Cancellable) {
        self.size = size
        self.handler = handler
    }
}
