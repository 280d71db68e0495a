import AppKinetics
import FoundationEssentials
import KineticsProtocol

/// An `ak_value`. The parts that C borrows are made when it first asks for them.
final class ValueBox: Exported {
    private final class Parts {
        var children: [ValueBox]?
        var keys: [ValueBox]?
        var entries: [String: ValueBox] = [:]
        var json: CText?
    }

    /// An operation's arguments wrap parameters in a few levels. Far deeper, freeing a value would overflow the stack.
    private static let deepest: Int = Limits.parameterDepth + 8

    /// For a reply without attachments, these are its parameters until more than those is asked for.
    private var stored: Value
    private var isPlainReply: Bool = false
    private var replyParams: ValueBox?
    /// What went wrong in making it, to be reported where it is used.
    private var fault: AppKineticsError?
    private var depth: Int = 0
    private var text: CText?
    private var parts: Parts?

    init(_ value: Value) { stored = value }

    /// Most callers read only "params", so the dictionary around it is not made for them.
    init(replyWith params: Value) {
        stored = params
        isPlainReply = true
        replyParams = ValueBox(params)
    }

    init(fault: AppKineticsError) {
        stored = .null
        self.fault = fault
    }

    var value: Value {
        if exchange(&isPlainReply, with: false) { stored = ["params": stored, "attachments": []] }
        return stored
    }

    func checked() throws(AppKineticsError) -> Value {
        if let fault { throw fault }
        return value
    }

    func copy() -> ValueBox {
        let copy = ValueBox(value)
        copy.fault = fault
        copy.depth = depth
        return copy
    }

    // MARK: Building

    func append(_ element: ValueBox) {
        change(adding: element) { (content) throws(AppKineticsError) in
            guard case .array(var elements) = exchange(&content, with: .null) else {
                throw AppKineticsError(.invalidArgument, "ak_value_append was given a value that is no array.")
            }
            elements.append(element.value)
            content = .array(elements)
        }
    }

    func set(_ entry: ValueBox, forKey text: UnsafePointer<CChar>?, length: Int) {
        change(adding: entry) { (content) throws(AppKineticsError) in
            let key = try String(c: text, length: length, as: "A key")
            guard case .dictionary(var entries) = exchange(&content, with: .null) else {
                throw AppKineticsError(.invalidArgument, "ak_value_set was given a value that is no dictionary.")
            }
            if let earlier = entries.index(forKey: key), !entries[earlier].key.utf8.elementsEqual(key.utf8) {
                throw AppKineticsError(
                    .invalidArgument, "Two keys differ only in Unicode form, and so are the same key. Rename one.")
            }
            entries[key] = entry.value
            content = .dictionary(entries)
        }
    }

    private func change(adding part: ValueBox, _ body: (inout Value) throws(AppKineticsError) -> Void) {
        stored = value
        parts = nil
        replyParams = nil
        fault = fault ?? part.fault
        depth = max(depth, part.depth + 1)
        if depth > Self.deepest {
            fault = AppKineticsError(
                .limitExceeded,
                "The value is nested more than \(Limits.parameterDepth) levels deep, which is the limit.")
        }
        guard fault == nil else { return }
        do {
            try body(&stored)
        } catch {
            fault = error
        }
    }

    // MARK: Reading

    var size: Int {
        switch value {
        case .string(let text): text.utf8.count
        case .bytes(let data): data.count
        case .array(let elements): elements.count
        case .dictionary(let entries): entries.count
        case .null, .bool, .integer, .double: 0
        }
    }

    var string: UnsafePointer<CChar>? {
        guard case .string(let string) = value else { return nil }
        text = text ?? CText(string)
        return text?.start
    }

    var bytes: UnsafeRawPointer? {
        guard case .bytes(let data) = value else { return nil }
        text = text ?? data.withUnsafeBytes(CText.init(bytes:))
        return UnsafeRawPointer(text?.start)
    }

    var json: UnsafePointer<CChar>? {
        let parts = lentParts()
        parts.json = parts.json ?? CText(value.description)
        return parts.json?.start
    }

    func child(at index: Int) -> ValueBox? {
        guard case .array(let elements) = value else { return key(at: index)?.value.string.flatMap(entry(for:)) }
        guard elements.indices.contains(index) else { return nil }
        let parts = lentParts()
        parts.children = parts.children ?? elements.map { ValueBox($0) }
        return parts.children?[index]
    }

    func key(at index: Int) -> ValueBox? {
        guard case .dictionary(let entries) = value, (0..<entries.count).contains(index) else { return nil }
        let parts = lentParts()
        parts.keys = parts.keys ?? entries.keys.sorted().map { ValueBox(.string($0)) }
        return parts.keys?[index]
    }

    func entry(for key: String) -> ValueBox? {
        if let replyParams, key == "params" { return replyParams }
        let parts = lentParts()
        if let entry = parts.entries[key] { return entry }
        let entry = value[key].map { ValueBox($0) }
        parts.entries[key] = entry
        return entry
    }

    private func lentParts() -> Parts {
        let lent = parts ?? Parts()
        parts = lent
        return lent
    }
}

extension ValueBox {
    /// Takes over a value that C has passed, where NULL is null.
    static func given(_ pointer: OpaquePointer?) -> ValueBox { pointer.map(take) ?? ValueBox(.null) }
}
