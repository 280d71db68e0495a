import FoundationEssentials
import KineticsModel
import KineticsProtocol

/// The kinds of field that an app may decode its parameters into.
private struct Parameters: Codable {
    enum Choice: Codable {
        case plain
        case sized(Int16, label: String)
    }

    var small: Int8? = -3
    var large: UInt64? = 1 << 40
    var ratio: Float? = 0.5
    var date: Date? = Date(timeIntervalSince1970: 1_900_000_000.25)
    var link: URL? = URL(string: "https://example.com/a?b=c")
    var blob: Data? = Data([1, 2])
    var choices: [Choice?]? = [.plain, nil, .sized(4, label: "x")]
    var numbered: [Int: Bool]? = [1: true]
    var anything: Value? = ["a": [.null]]
}

extension Probe {
    private static let sample: Value = [
        "text": "é\u{1F600}\n\"", "numbers": [0, -1, 24, 70_000, .integer(.min), 1.0, 1e300, .double(.infinity)],
        "bytes": .bytes(Data([0, 255])), "nested": [[:], [[true, false, .null]]],
    ]

    static func cbor() throws -> Probe {
        // What is read but never written: indefinite lengths and short floats.
        let foreign = ["9f01bf6161f93c00ffff", "5f41014102ff", "7f61616162ff", "fa3fc00000"]
        return Probe(name: "cbor", seeds: try [CBORWriter.encode(sample)] + foreign.compactMap([UInt8].init(hex:))) {
            bytes in
            let elements = try unlessRefused { try readAsMessageBody(bytes) }
            guard let value = try unlessRefused({ try CBORReader.decode(bytes) }) else { return false }
            try demand(CBORReader.decode(CBORWriter.encode(value)).isIdentical(to: value), "CBOR reads back as written")
            try demand(elements?.isIdentical(to: value) != false, "an array reads the same piece by piece")
            try demand(unlessRefused { try CBORReader.decode(bytes.dropLast()) } == nil, "an early end is refused")
            return true
        }
    }

    static func typedValues() throws -> Probe {
        Probe(name: "typed", seeds: [try [UInt8](cbor: Parameters())]) { bytes in
            guard let decoded = try unlessRefused({ try bytes.decodeCBOR(Parameters.self) }) else { return false }
            let value = try CBORReader.decode(bytes)
            try demand(decoded.small.map(Int64.init) == value["small"]?.integer, "no integer is cut to fit")
            try demand(decoded.large.flatMap(Int64.init(exactly:)) == value["large"]?.integer, "no sign is lost")
            try demand(decoded.blob == value["blob"]?.bytes, "bytes pass unchanged")
            // A provider may well send back what it was given.
            return try unlessRefused { try Value(encoding: decoded) } != nil
        }
    }

    /// An input is whether comments are allowed, and then the text.
    static func json() -> Probe {
        let seeds: [[UInt8]] = [
            [0] + sample.description.utf8, [1] + "/* a */ {\"b\": [1e3, \"\\ud83d\\ude00\",], // c\n}".utf8,
            [0] + encode("[-0.0, \"é\"]", as: UTF16.self, bigEndian: false),
        ]
        return Probe(name: "json", seeds: seeds) { bytes in
            var input = Input(bytes)
            let allowComments = input.byte() & 1 != 0
            let value = try unlessRefused {
                try JSONReader.read(Array(input.rest), source: "The input", allowComments: allowComments)
            }
            guard let value else { return false }
            let again = try JSONReader.read(Array(value.description.utf8), source: "The output")
            try demand(again.isIdentical(to: value), "JSON reads back as written")
            return true
        }
    }

    static func text() -> Probe {
        func encodings(of text: String) -> [[UInt8]] {
            [Array(text.utf8)]
                + [true, false].flatMap {
                    [encode(text, as: UTF16.self, bigEndian: $0), encode(text, as: UTF32.self, bigEndian: $0)]
                }
        }
        return Probe(name: "text", seeds: encodings(of: "aé\u{1F600}") + encodings(of: "\u{FEFF}é")) { bytes in
            guard let text = try unlessRefused({ try TextDecoder.text(from: bytes, source: "The input") }) else {
                return false
            }
            let isEncoding = zip(encodings(of: text), encodings(of: "\u{FEFF}")).contains { encoded, mark in
                var rest = bytes[...]
                while rest.starts(with: mark) { rest = rest.dropFirst(mark.count) }
                return rest.elementsEqual(encoded)
            }
            try demand(isEncoding, "the input is an encoding of the text, after any byte order marks")
            return true
        }
    }

    private static func readAsMessageBody(_ bytes: [UInt8]) throws -> Value {
        try bytes.withUnsafeBytes { raw in
            var reader = CBORReader(raw)
            return .array(try (0..<reader.beginArray()).map { _ in try reader.read() })
        }
    }

    private static func encode<Encoding: Unicode.Encoding>(_ text: String, as: Encoding.Type, bigEndian: Bool)
        -> [UInt8]
    {
        var bytes: [UInt8] = []
        _ = transcode(text.utf8.makeIterator(), from: UTF8.self, to: Encoding.self, stoppingOnError: true) {
            bytes += withUnsafeBytes(of: bigEndian ? $0.bigEndian : $0.littleEndian, Array.init)
        }
        return bytes
    }
}
