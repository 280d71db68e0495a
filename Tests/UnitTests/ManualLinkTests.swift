import KineticsSystem
import TestSupport
import XCTest

final class ManualLinkTests: XCTestCase {
    func testEveryRelativeLinkLeadsSomewhere() throws {
        let pages = try pages(under: Checkout.root)
        XCTAssertTrue(pages.contains("\(Checkout.root)/docs/README.md"))
        for page in pages { XCTAssertEqual(try brokenLinks(in: page), [], page) }
    }

    func testIndexListsEveryPage() throws {
        let folder = "\(Checkout.root)/docs"
        let listed = try links(in: "\(folder)/README.md").map { "\(folder)/\($0)" } + ["\(folder)/README.md"]
        XCTAssertEqual(try pages(under: folder).filter { !listed.contains($0) }, [])
    }

    func testMissingFilesAndHeadingsAreFound() throws {
        let page = try makeScratchFolder() + "/page.md"
        let text = """
            # The `one` heading, here
            [a](page.md) [b](#the-one-heading-here) [c](https://example.com/#x) `[d](code)`
            [e](gone.md) [f](page.md#gone) [g](#comment)
            ```sh
            # comment
            [h](block.md)
            ```
            """
        try text.write(toFile: page, atomically: false, encoding: .utf8)
        XCTAssertEqual(try brokenLinks(in: page), ["gone.md", "page.md#gone", "#comment"])
    }

    private func pages(under folder: String) throws -> [String] {
        try Files.list(folder).filter { !$0.hasPrefix(".") }.flatMap { name in
            let path = "\(folder)/\(name)"
            if try Files.status(path, followLinks: false)?.isFolder == true { return try pages(under: path) }
            return name.hasSuffix(".md") ? [path] : []
        }
    }

    /// The lines of a page that lie outside its code blocks.
    private func prose(of page: String) throws -> [Substring] {
        var isInBlock = false
        return String(decoding: try Files.read(page, limit: 1 << 20), as: UTF8.self).split(separator: "\n").filter {
            if $0.hasPrefix("```") { isInBlock.toggle() }
            return !isInBlock
        }
    }

    private func links(in page: String) throws -> [String] {
        let text = try prose(of: page).joined(separator: "\n")
        // The first alternative passes over inline code. A target with a colon is a URL.
        return text.matches(of: /`[^`\n]*`|\]\(([^):]+)\)/).compactMap { $0.1.map(String.init) }
    }

    /// The anchors that GitHub gives to a page's headings.
    private func anchors(in page: String) throws -> [String] {
        try prose(of: page).filter { $0.hasPrefix("#") }.map { heading in
            let title = heading.drop { $0 == "#" || $0 == " " }.lowercased()
            return title.filter { $0.isLetter || $0.isNumber || " -_".contains($0) }.replacing(" ", with: "-")
        }
    }

    private func brokenLinks(in page: String) throws -> [String] {
        try links(in: page).filter { link in
            let parts = link.split(separator: "#", maxSplits: 1, omittingEmptySubsequences: false)
            let target = parts[0].isEmpty ? page : "\(Path.parent(of: page))/\(parts[0])"
            guard Files.exists(target) else { return true }
            return try parts.count > 1 && !anchors(in: target).contains(String(parts[1]))
        }
    }
}
