/// Walks a folder of the secure store, as `FileManager.DirectoryEnumerator` does: each folder comes before what it holds.
public final class GDDirectoryEnumerator: NSObject, Sequence, IteratorProtocol {
    /// The attributes of the latest item.
    public var fileAttributes: [FileAttributeKey: Any]? {
        latest.flatMap { try? GDFileManager.default.attributesOfItem(atPath: fullPath(of: $0)) }
    }
    /// How deep the latest item lies. What the folder itself holds is at 1.
    public var level: Int { latest?.count ?? 0 }

    private let folder: String
    private let options: FileManager.DirectoryEnumerationOptions
    private let makeObject: (String) -> Any
    private let onError: (String, any Error) -> Bool
    /// The names of each item that is still to come, with the next at the end.
    private var pending: [(names: [String], isFolder: Bool)] = []
    private var latest: [String]?
    /// The folder to look into before the next item.
    private var unopened: [String]? = []

    /// `makeObject` and `onError` get a path relative to `folder`. The walk ends if `onError` returns false.
    init(
        of folder: String, options: FileManager.DirectoryEnumerationOptions = [], makeObject: @escaping (String) -> Any,
        onError: @escaping (String, any Error) -> Bool = { _, _ in true }
    ) {
        self.folder = folder
        self.options = options
        self.makeObject = makeObject
        self.onError = onError
    }

    /// All that have not been given yet.
    public var allObjects: [Any] { Array(self) }

    /// A relative path, or a URL where the enumerator was made from one. Nil at the end.
    public func nextObject() -> Any? {
        if let names = unopened.take() { open(names) }
        let item = pending.popLast()
        latest = item?.names
        if item?.isFolder == true, !options.contains(.skipsSubdirectoryDescendants) { unopened = latest }
        return latest.map { makeObject($0.joined(separator: "/")) }
    }

    public func next() -> Any? { nextObject() }

    /// Leaves out what the latest item holds.
    public func skipDescendants() { unopened = nil }

    private func fullPath(of names: [String]) -> String {
        (folder.isEmpty ? names : [folder] + names).joined(separator: "/")
    }

    private func open(_ names: [String]) {
        do {
            let items = try withStore(fullPath(of: names)) { try $0.listForApp($1) }
            let shown = items.filter { !options.contains(.skipsHiddenFiles) || !$0.name.hasPrefix(".") }
            pending += shown.reversed().map { (names + [$0.name], $0.isFolder) }
        } catch {
            if !onError(names.joined(separator: "/"), error) { pending = [] }
        }
    }
}
