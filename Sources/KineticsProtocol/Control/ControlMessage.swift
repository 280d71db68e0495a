import KineticsModel

/// A message between a client and the broker that expects no answer.
package protocol Notice: Codable, Sendable {
    static var name: String { get }
}

/// A message to the broker that it answers.
package protocol ControlRequest: Notice {
    associatedtype Answer: Codable & Sendable = Nothing
    /// Whether the answer waits for work that grows with the user's data, so that no deadline fits it.
    static var mayTakeLong: Bool { get }
}

extension ControlRequest {
    package static var mayTakeLong: Bool { false }
}

package struct Nothing: Codable, Sendable {
    package init() {}
}

/// The envelope of notices, requests and answers. Fields that a reader does not know are ignored.
package struct ControlMessage: Codable, Sendable {
    /// Pairs a request with its answer.
    package var id: Int?
    /// Absent in an answer.
    package var op: String?
    package var body: Value?
    package var error: WireError?

    package init<Content: Notice>(_ content: Content, id: Int? = nil) throws {
        self.id = id
        op = Content.name
        body = try Value(encoding: content)
    }

    package init(answering id: Int, with outcome: Result<Value, AppKineticsError>) {
        self.id = id
        switch outcome {
        case .success(let value): body = value
        case .failure(let failure): error = WireError(failure)
        }
    }

    package func content<Content: Decodable>(_ type: Content.Type = Content.self) throws -> Content {
        if let error { throw error.asAppKineticsError }
        return try (body ?? .null).decode(type)
    }

    /// The message as frames: any number of parts, then the one that ends it.
    package func frames() throws -> [[UInt8]] {
        let encoded = try [UInt8](cbor: self)
        return stride(from: 0, to: encoded.count, by: Limits.sealedBytesPerFrame).map { start in
            let end = min(start + Limits.sealedBytesPerFrame, encoded.count)
            return Frame.make(end == encoded.count ? .control : .controlPart, payload: encoded[start..<end])
        }
    }
}

/// Joins the frames of a control message.
package struct ControlAssembler {
    package private(set) var parts: [UInt8] = []

    package init() {}

    package mutating func add(_ frame: Frame, limit: Int) throws -> ControlMessage? {
        guard parts.count + frame.payload.count <= limit else {
            throw AppKineticsError.violation("an oversized control message")
        }
        parts.append(contentsOf: frame.payload)
        guard frame.kind == .control else { return nil }
        defer { parts = [] }
        // Left to inference the type would be optional, and a CBOR null would pass for an unfinished message.
        return try parts.decodeCBOR(ControlMessage.self)
    }
}

/// Either kind of error, as it travels. An `AppKineticsError` has a name, and a `ServiceError` has none.
package struct WireError: Codable, Hashable, Sendable {
    package var code: Int
    package var name: String?
    package var message: String
    package var domain: String?
    package var userInfo: [String: Value]?
    /// True on a refusal that the person's consent would lift.
    package var needsConsent: Bool?

    package init(_ error: any Error) {
        if let error = error as? ServiceError {
            code = error.code
            message = error.message
            domain = error.domain
            userInfo = error.userInfo
        } else {
            let error = AppKineticsError(wrapping: error)
            code = error.code.rawValue
            name = error.code.name
            message = error.message
            if error.needsConsent { needsConsent = true }
        }
    }

    package var asAppKineticsError: AppKineticsError {
        var error = AppKineticsError(name.map { .init(code, $0) } ?? .general, message)
        error.needsConsent = needsConsent == true
        return error
    }

    package func error(delivered: Delivery) -> any Error {
        guard name == nil else { return asAppKineticsError.delivered(delivered) }
        return ServiceError(code: code, message: message, userInfo: userInfo ?? [:], domain: domain ?? "")
    }
}

extension [UInt8] {
    package init(cbor source: some Encodable) throws { self = try CBORWriter.encode(Value(encoding: source)) }

    package func decodeCBOR<Target: Decodable>(_ type: Target.Type = Target.self) throws -> Target {
        try CBORReader.decode(self).decode(type)
    }
}
