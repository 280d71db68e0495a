import CExpat
import KineticsModel
import KineticsProtocol

/// An element of an XML document, as expat reads it.
package final class XMLElement {
    /// Why a document was refused.
    struct Fault {
        enum Kind { case malformed, hyphensInComment, tooDeep, intricateDoctype }

        let line: Int
        let cause: String
        var kind: Kind = .malformed
        /// The innermost open element, if the fault is that its end tag is missing.
        var unclosed: (name: String, line: Int)?
    }

    enum Outcome {
        case read(root: XMLElement)
        case refused(Fault)
    }

    /// The name without any namespace prefix.
    package let name: String
    package let attributes: [String: String]
    package let line: Int
    package fileprivate(set) var children: [XMLElement] = []
    /// The line on which the element's own text starts, if it has any besides white space.
    fileprivate(set) var textLine: Int?
    fileprivate var content: [UInt8] = []

    fileprivate init(name: String, attributes: [String: String], line: Int) {
        self.name = name
        self.attributes = attributes
        self.line = line
    }

    package var text: String { String(decoding: content, as: UTF8.self).trimmed }

    package subscript(child: String) -> XMLElement? { children.first { $0.name == child } }

    package func all(_ child: String) -> [XMLElement] { children.filter { $0.name == child } }

    package func problem(_ complaint: String) -> AppKineticsError {
        AppKineticsError(.invalidArgument, "Line \(line): <\(name.printable)> \(complaint)")
    }

    /// The root element. No external entity is ever read, and a document that declares any entity is refused.
    package static func parse(_ text: String) throws -> XMLElement {
        switch try read(Document.xml(text)) {
        case .read(let root): return root
        case .refused(let fault):
            throw AppKineticsError(.invalidArgument, "Not well-formed XML at line \(fault.line): \(fault.cause).")
        }
    }

    /// A plain DOCTYPE has no internal subset, and ends at its first ">".
    static func read(_ utf8: [UInt8], requiresPlainDoctype: Bool = false) throws -> Outcome {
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
        if requiresPlainDoctype {
            // Expat itself refuses a ">" in the public identifier.
            XML_SetStartDoctypeDeclHandler(parser) { context, _, systemID, _, hasSubset in
                TreeBuilder.from(context)?.checkDoctype(systemID: systemID, hasSubset: hasSubset != 0)
            }
        }
        let bytes = utf8.map { CChar(truncatingIfNeeded: $0) }
        guard XML_Parse(parser, bytes, Int32(bytes.count), 1) == XML_STATUS_OK, let root = builder.root else {
            return .refused(builder.fault(in: utf8))
        }
        return .read(root: root)
    }
}

private final class TreeBuilder {
    private(set) var root: XMLElement?
    private var refusal: XMLElement.Fault?
    private var path: [XMLElement] = []
    private let parser: XML_Parser

    init(parser: XML_Parser) { self.parser = parser }

    static func from(_ context: UnsafeMutableRawPointer?) -> TreeBuilder? {
        context.map { Unmanaged.fromOpaque($0).takeUnretainedValue() }
    }

    private var line: Int { Int(XML_GetCurrentLineNumber(parser)) }

    /// Why the parse failed.
    func fault(in utf8: [UInt8]) -> XMLElement.Fault {
        if let refusal { return refusal }
        let code = XML_GetErrorCode(parser)
        var fault = XMLElement.Fault(
            line: line, cause: XML_ErrorString(code).map { String(cString: $0) } ?? "unreadable")
        if code == XML_ERROR_TAG_MISMATCH || code == XML_ERROR_NO_ELEMENTS {
            fault.unclosed = path.last.map { ($0.name, $0.line) }
        }
        let accepted = utf8.prefix(max(0, Int(XML_GetCurrentByteIndex(parser))))
        if code == XML_ERROR_INVALID_TOKEN, accepted.suffix(2).elementsEqual("--".utf8) {
            fault.kind = .hyphensInComment
        }
        return fault
    }

    func checkDoctype(systemID: UnsafePointer<CChar>?, hasSubset: Bool) {
        if hasSubset {
            stop("the DOCTYPE has declarations of its own", kind: .intricateDoctype)
        } else if let systemID, String(cString: systemID).utf8.contains(UInt8(ascii: ">")) {
            stop("the DOCTYPE has > in an identifier", kind: .intricateDoctype)
        }
    }

    func open(_ name: UnsafePointer<CChar>?, attributes list: UnsafeMutablePointer<UnsafePointer<CChar>?>?) {
        guard path.count < Limits.parameterDepth else {
            stop("elements are nested too deeply", kind: .tooDeep)
            return
        }
        var attributes: [String: String] = [:]
        var cursor = list
        while let key = cursor?[0], let value = cursor?[1] {
            attributes[String(cString: key)] = String(cString: value).trimmed
            cursor = cursor?.advanced(by: 2)
        }
        let element = XMLElement(
            name: name.flatMap { String(cString: $0).fields(separatedBy: ":").last } ?? "", attributes: attributes,
            line: line)
        path.last?.children.append(element)
        path.append(element)
    }

    func close() { root = path.popLast() }

    func append(_ bytes: UnsafeRawBufferPointer) {
        guard let element = path.last else { return }
        element.content += bytes
        if element.textLine == nil, bytes.contains(where: { $0 > UInt8(ascii: " ") }) { element.textLine = line }
    }

    func stop(_ cause: String, kind: XMLElement.Fault.Kind = .malformed) {
        refusal = XMLElement.Fault(line: line, cause: cause, kind: kind)
        XML_StopParser(parser, 0)
    }
}
