import AppKinetics
import XCTest

extension Application {
    /// Has the test app stream its numbers.
    func count(_ order: Value = [:], method: String = "count", of app: String = provider, timeout: Duration? = patience)
        async throws -> ReplyStream
    {
        try await stream(app, service: testService, method: method, params: order, timeout: timeout)
    }
}

extension ReplyStream.AsyncIterator {
    /// Reads the items with these numbers, and throws at the first that has another.
    mutating func read(_ numbers: Range<Int64>) async throws {
        for number in numbers {
            let params = try await next()?.params
            guard (params?[0] ?? params) == .integer(number) else {
                throw TestFailure("Item \(number) is \(params?[0] ?? params ?? "missing").")
            }
        }
    }

    /// Reads on to the error that ends the stream, and holds the items before it to their order.
    mutating func readToError(from first: Int64) async throws -> AppKineticsError {
        do {
            for number in first... { try await read(number..<number + 1) }
        } catch let error as AppKineticsError {
            return error
        }
        throw TestFailure("The stream had no end.")
    }
}
