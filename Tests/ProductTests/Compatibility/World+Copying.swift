import KineticsSystem

extension World {
    /// Copies the files below a folder, with private modes. `isWanted` gets their paths from there, slash first.
    func copy(_ folder: String, to target: String, where isWanted: (String) -> Bool = { _ in true }) throws {
        for path in try files(under: folder) {
            let inner = String(path.dropFirst(folder.count))
            guard isWanted(inner) else { continue }
            try Files.makeFolder(Path.parent(of: target + inner))
            try Files.replace(target + inner, with: read(path))
        }
    }
}
