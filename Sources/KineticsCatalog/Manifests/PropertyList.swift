import FoundationEssentials
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Reads an XML or binary property list into a `Value`.
enum PropertyList {
    static func read(_ bytes: [UInt8]) throws -> (value: Value, repeatedKeys: [PropertyListSurvey.RepeatedKey]) {
        let survey = bytes.starts(with: "bplist".utf8) ? nil : try PropertyListSurvey(bytes)
        let decoder = PropertyListDecoder()
        decoder.userInfo[Node.budgetKey] = Guarded(0)
        do {
            return (try decoder.decode(Node.self, from: Data(bytes)).value, survey?.repeatedKeys ?? [])
        } catch DecodingError.dataCorrupted(let context) {
            if let fault = survey?.fault { throw fault }
            let detail = (context.underlyingError as? CocoaError)?.userInfo["NSDebugDescription"] as? String
            // Foundation's line numbers are wrong on Linux, so they are cut out of its message.
            let words = (detail ?? context.debugDescription).fields(separatedBy: " ")
            let place = words.firstIndex(of: "line").flatMap {
                $0 > 0 && $0 + 1 < words.count ? ($0 - 1)...($0 + 1) : nil
            }
            let cause = words.enumerated().filter { place?.contains($0.offset) != true }.map(\.element).joined(
                separator: " ")
            throw AppKineticsError(
                .invalidArgument, "Not a well-formed property list: \(cause.quoted). Check its tags.")
        }
    }

    static let excess: AppKineticsError = AppKineticsError(
        .limitExceeded, "The property list is too large or too deeply nested to be a manifest.")

    /// A binary list can refer to one object many times, or to itself, so its expansion is bounded.
    private struct Node: Decodable {
        static let budgetKey: CodingUserInfoKey! = CodingUserInfoKey(rawValue: "items")
        private static let mostItems: Int = 50_000

        let value: Value

        init(from decoder: any Decoder) throws {
            let items = decoder.userInfo[Self.budgetKey] as? Guarded<Int>
            items?.withLock { $0 += 1 }
            guard decoder.codingPath.count <= Limits.parameterDepth, items?.value ?? 0 <= Self.mostItems else {
                throw PropertyList.excess
            }
            if let entries = try? decoder.container(keyedBy: PlainKey.self) {
                value = .dictionary(
                    Dictionary(
                        try entries.allKeys.map { ($0.stringValue, try entries.decode(Node.self, forKey: $0).value) }
                    ) { first, _ in first })
            } else if var elements = try? decoder.unkeyedContainer() {
                var array: [Value] = []
                while !elements.isAtEnd { array.append(try elements.decode(Node.self).value) }
                value = .array(array)
            } else {
                value = (try? Value(from: decoder)) ?? .null
            }
        }
    }
}
