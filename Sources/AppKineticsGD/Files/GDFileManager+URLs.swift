/// The same operations by URL. One without a scheme counts as a file URL.
extension GDFileManager {
    /// The container's counterpart of one of the user's folders. The domain and `url` make no difference.
    public func url(
        for directory: FileManager.SearchPathDirectory, in domain: FileManager.SearchPathDomainMask,
        appropriateFor url: URL?, create shouldCreate: Bool
    ) throws -> URL {
        // Code that finds a folder through Foundation must reach the same one.
        let own = FileManager.default.urls(for: directory, in: .userDomainMask).first?.path
        let others: [FileManager.SearchPathDirectory: String] = [
            .libraryDirectory: NSHomeDirectory() + "/Library", .itemReplacementDirectory: NSTemporaryDirectory(),
        ]
        guard let path = own ?? others[directory] else {
            throw NSError.files(
                .notSupported, "Linux has no such folder. Use .documentDirectory, or a path of your own.")
        }
        return try reportingAsFileError {
            let store = try Runtime.shared.application().files.store
            let place = try StoredPlace.folder(directory, nowAt: path, in: store)
            if shouldCreate { try store.makeFolder(place, intermediates: true) }
            return URL(fileURLWithPath: "/\(place)", isDirectory: true)
        }
    }

    /// The same folder in a list, which is empty on failure.
    public func urls(for directory: FileManager.SearchPathDirectory, in domain: FileManager.SearchPathDomainMask)
        -> [URL]
    {
        Runtime.shared.logging(#function) { [try url(for: directory, in: domain, appropriateFor: nil, create: false)] }
            ?? []
    }

    /// Makes a folder.
    public func createDirectory(
        at url: URL, withIntermediateDirectories intermediates: Bool, attributes: [FileAttributeKey: Any]? = nil
    ) throws {
        try createDirectory(atPath: securePath(url), withIntermediateDirectories: intermediates)
    }

    /// Removes a file, or a folder with all in it.
    public func removeItem(at url: URL) throws { try removeItem(atPath: securePath(url)) }

    /// Moves a file or a folder to a free name.
    public func moveItem(at url: URL, to target: URL) throws {
        try moveItem(atPath: securePath(url), toPath: securePath(target))
    }

    /// Copies a file or a folder to a free name.
    public func copyItem(at url: URL, to target: URL) throws {
        try copyItem(atPath: securePath(url), toPath: securePath(target))
    }

    /// What a folder holds. The keys are ignored, so ask ``attributesOfItem(atPath:)`` and not the URLs for more.
    public func contentsOfDirectory(
        at url: URL, includingPropertiesForKeys keys: [URLResourceKey]?,
        options: FileManager.DirectoryEnumerationOptions = []
    ) throws -> [URL] {
        try withStore(securePath(url)) { try $0.listForApp($1) }
            .filter { !options.contains(.skipsHiddenFiles) || !$0.name.hasPrefix(".") }
            .map { url.appendingPathComponent($0.name, isDirectory: $0.isFolder) }
    }

    /// Walks all that lies below a folder, and gives URLs. The keys are ignored.
    public func enumerator(
        at url: URL, includingPropertiesForKeys keys: [URLResourceKey]?,
        options: FileManager.DirectoryEnumerationOptions = [], errorHandler: ((URL, any Error) -> Bool)? = nil
    ) -> GDDirectoryEnumerator? {
        guard let path = Runtime.shared.logging(#function, { try securePath(url) }) else { return nil }
        let below = { (relative: String) in url.appendingPathComponent(relative, isDirectory: false) }
        return GDDirectoryEnumerator(of: path, options: options, makeObject: below) {
            errorHandler?(below($0), $1) ?? true
        }
    }
}

func securePath(_ url: URL) throws -> String {
    guard url.isFileURL || (url.scheme == nil && url.host == nil) else {
        throw NSError.files(.notSupported, "The secure store takes file URLs only.")
    }
    // A relative one has the working folder as its base, which means nothing in the container.
    return url.baseURL == nil ? url.path : url.relativePath
}
