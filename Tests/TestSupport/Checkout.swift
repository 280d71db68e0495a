import KineticsSystem

/// Where the tests find the project's own files, and the public samples that may lie beside it.
package enum Checkout {
    /// `make test` sets the variable, since its unprivileged user may have to reach the checkout by another path.
    package static let root: String =
        Environment["APPKINETICS_CHECKOUT"] ?? Path.parent(of: Path.parent(of: Path.parent(of: #filePath)))

    /// A path under ../shared, or nil where it is not there.
    package static func shared(_ path: String) -> String? {
        let whole = "\(Path.parent(of: root))/shared/\(path)"
        return Files.exists(whole) ? whole : nil
    }
}
