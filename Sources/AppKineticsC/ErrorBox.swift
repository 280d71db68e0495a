import AppKinetics
import KineticsBridge

/// An `ak_error`.
final class ErrorBox: Exported {
    let code: Int
    let message: CText
    let data: ValueBox

    init(_ error: any Error) {
        let description = RPCError(error)
        code = description.code
        message = CText(description.message)
        data = ValueBox(description.data)
    }

    /// Returns what `body` does, or else nil, with the error stored where C has asked for it.
    @inline(__always) static func catching<Result>(
        into slot: UnsafeMutablePointer<OpaquePointer?>?, _ body: () throws -> Result?
    ) -> Result? {
        do {
            let result = try body()
            slot?.pointee = nil
            return result
        } catch {
            slot?.pointee = ErrorBox(error).owned
            return nil
        }
    }
}
