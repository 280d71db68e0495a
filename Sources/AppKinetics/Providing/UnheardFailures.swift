import KineticsContainer
import KineticsProtocol
import KineticsSystem

/// Writes failed one-way requests to the app's log, since their senders need not listen for an error.
struct UnheardFailures: Sendable {
    let bundleID: String
    let home: Home

    @inline(never) func note(_ error: any Error, of request: Request) {
        guard !request.expectsReply else { return }
        // An error's message may quote the request, so it stays out of `Log`, which may lead to the journal.
        let headline =
            "The one-way request \(request.method.quoted) of \(request.service) from \(request.sender) failed."
        Log.note(headline)
        guard let volatileFolder = try? home.volatileFolder() else { return }
        let cause = String(decoding: "\(error)".utf8.prefix(Limits.appLogLineBytes), as: UTF8.self)
        AppLog(of: bundleID, in: volatileFolder).append([AppLog.Entry(.failure, "\(headline) \(cause)")])
    }
}
