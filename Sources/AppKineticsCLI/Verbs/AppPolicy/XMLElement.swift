import CExpat
import KineticsCatalog
import KineticsModel
import KineticsProtocol

/// An element of an XML document, as expat reads it.
final class XMLElement {
    /// Without any namespace prefix.
    let name: String
    let attributes: [String: String]
    let line: Int
    fileprivate(set) var children: [XMLElement] = []
    fileprivate var content: [UInt8] = []

    fileprivate init(name: String, attributes: [String: String], line: Int) {
        (self.name, self.attributes, self.line) = (name, attributes, line)
    }

    var text: String { String(decoding: content, as: UTF8.self).trimmed }

    subscript(child: String) -> XMLElement? { children.first { $0.name == child } }

    func all(_ child: String) -> [XMLElement] { children.filter { $0.name == child } }

    func problem(_ complaint: String) -> AppKineticsError {
        AppKineticsError(.invalidArgument, "Line \(line): <\(name.printable)> \(complaint)")
    }

    /// The root element. No external entity is ever read, and a document that declares any entity is refused.
    static func parse(_ text: String) throws -> XMLElement {
        guard let parser = XML_ParserCreate("UTF-8") else { throw AppKineticsError(.general, "Out of memory.") }
        defer { XML_ParserFree(parser) }
        let builder = TreeBuilder(parser: parser)
        XML_SetUserData(parser, Unmanaged.passUnretained(builder).toOpaque())
        XML_SetElementHandler(
            parser, { TreeBuilder.from($0)?.open($1, attributes: $2) },
            { context, _ in TreeBuilder.from(context)?.close() })
        XML_SetCharacterDataHandler(parser) {
            TreeBuilder.from($0)?.append(UnsafeRawBufferPointer(start: $1, count: Int($2)))
        }
        XML_SetEntityDeclHandler(parser) { context, _, _, _, _, _, _, _, _ in
            TreeBuilder.from(context)?.stop("entity declarations are not allowed")
        }
        let bytes = Document.xml(text).map { CChar(truncatingIfNeeded: $0) }
        guard XML_Parse(parser, bytes, Int32(bytes.count), 1) == XML_STATUS_OK, let root = builder.root else {
            let cause =
                builder.complaint ?? XML_ErrorString(XML_GetErrorCode(parser)).map { String(cString: $0) }
                ?? "unreadable"
            throw AppKineticsError(
                .invalidArgument, "Not well-formed XML at line \(XML_GetCurrentLineNumber(parser)): \(cause).")
        }
        return root
    }
}

private final class TreeBuilder {
    private(set) var root: XMLElement?
    private(set) var complaint: String?
    private var path: [XMLElement] = []
    private let parser: XML_Parser

    init(parser: XML_Parser) { self.parser = parser }

    static func from(_ context: UnsafeMutableRawPointer?) -> TreeBuilder? {
        context.map { Unmanaged.fromOpaque($0).takeUnretainedValue() }
    }

    func open(_ name: UnsafePointer<CChar>?, attributes list: UnsafeMutablePointer<UnsafePointer<CChar>?>?) {
        guard path.count < Limits.parameterDepth else { return stop("elements are nested too deeply") }
        var (attributes, cursor): ([String: String], _) = ([:], list)
        while let key = cursor?[0], let value = cursor?[1] {
            attributes[String(cString: key)] = String(cString: value).trimmed
            cursor = cursor?.advanced(by: 2)
        }
        let element = XMLElement(
            name: name.flatMap { String(cString: $0).fields(separatedBy: ":").last } ?? "", attributes: attributes,
            line: Int(XML_GetCurrentLineNumber(parser)))
        path.last?.children.append(element)
        path.append(element)
    }

    func close() { root = path.popLast() }

    func append(_ bytes: UnsafeRawBufferPointer) { path.last?.content += bytes }

    func stop(_ cause: String) {
        complaint = cause
        XML_StopParser(parser, 0)
    }
}
