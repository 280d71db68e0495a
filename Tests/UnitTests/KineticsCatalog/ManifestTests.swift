import Foundation
import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem
import XCTest

final class ManifestTests: XCTestCase {
    private static let plist: String = """
        <?xml version="1.0" encoding="UTF-8"?>
        <!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
        <plist version="1.0"><dict>
            <key>CFBundleIdentifier</key><string>com.example.${PRODUCT_NAME:rfc1034identifier:lower}</string>
            <key>CFBundleName</key><string>$(PRODUCT_NAME) é</string>
            <key>CFBundleExecutable</key><string>$(UNUSED)</string>
            <key>GDApplicationID</key><string>com.example.notes</string>
            <key>GDApplicationVersion</key><string>1.2.0.0</string>
            <key>CFBundleURLTypes</key><array><dict><key>CFBundleURLSchemes</key><array>
                <string>com.example.my-notes.sc2</string><string>Notes</string><string>notes</string>
            </array></dict></array>
        </dict></plist>
        """
    private static let settings: String =
        "{\n  \"GDApplicationID\": \"com.example.notes\",\n  \"GDApplicationVersion\": \"1.2.0.0\"\n}\n"

    private func read(
        _ bytes: some Sequence<UInt8>, bundleID: String? = nil,
        variables: [String: String] = ["PRODUCT_NAME": "My Notes"]
    ) throws -> Manifest {
        try Manifest(Array(bytes), source: "The file", bundleID: bundleID, variables: variables)
    }

    /// The text as editors and people leave it.
    private func variants(of text: String) throws -> [Data] {
        let encoded = try [String.Encoding.utf16, .utf16BigEndian, .utf16LittleEndian, .utf32, .isoLatin1].map {
            try XCTUnwrap(text.data(using: $0))
        }
        let edited = [
            text, "\u{FEFF}" + text, text.replacing("\n", with: "\r\n"), "\n  " + text + "  \n\n",
            text.replacing("GDApplicationID", with: " GDApplicationID ").replacing(
                "com.example.notes", with: " com.example.notes "),
        ]
        return encoded + edited.map { Data($0.utf8) }
    }

    func testPropertyListReadsAlikeHoweverItWasSaved() throws {
        let parsed = try PropertyListSerialization.propertyList(from: Data(Self.plist.utf8), format: nil)
        let binary = try PropertyListSerialization.data(fromPropertyList: parsed, format: .binary, options: 0)
        for saved in try variants(of: Self.plist) + [
            binary, Data(Self.plist.replacing("<dict>", with: "<dict><!-- a note -->").utf8),
        ] {
            let manifest = try read(saved)
            XCTAssertEqual(
                [manifest.bundleID, manifest.name, manifest.entitlement.description],
                ["com.example.my-notes", "My Notes é", "com.example.notes@1.2.0.0"])
            XCTAssertEqual(manifest.urlSchemes, ["com.example.my-notes.sc2", "Notes"])
            XCTAssertEqual(manifest.warnings.map { $0.contains("com.example.my-notes.sc3") }, [true])
        }
    }

    func testSettingsReadAlikeHoweverTheyWereSaved() throws {
        let annotated = "// Notes\n" + Self.settings.replacing("\"\n}", with: "\", /* last */\n}")
        for saved in try variants(of: Self.settings) + [Data(annotated.utf8)] {
            let manifest = try read(saved, bundleID: "com.example.app")
            XCTAssertEqual(
                [manifest.bundleID, manifest.entitlement.description], ["com.example.app", "com.example.notes@1.2.0.0"])
            XCTAssertEqual(manifest.warnings, [])
        }
    }

    func testWhatCannotBeReadNamesItsFix() {
        let cases: [(String, [String: String], String)] = [
            (Self.plist, [:], "--set PRODUCT_NAME=VALUE"),
            (Self.plist, ["PRODUCT_NAME": "$(PRODUCT_NAME)"], "refers to itself"),
            (
                Self.plist.replacing(
                    "com.example.${PRODUCT_NAME:rfc1034identifier:lower}", with: "$(PRODUCT_BUNDLE_IDENTIFIER)"), [:],
                "--bundle-id ID"
            ),
            (Self.plist.replacing(":lower", with: ":shout"), ["PRODUCT_NAME": "a"], "\"shout\""),
            (String(Self.plist.dropLast(30)), [:], "well-formed"),
            (Self.settings, [:], "--bundle-id ID"),
            (Self.settings.replacing("com.example.notes", with: "YOUR ID HERE"), [:], "placeholder"),
            (Self.settings.replacing("com.example.notes", with: "com.Example"), [:], "lower-case"),
            (Self.settings.replacing("ApplicationID", with: "ApplicationId"), [:], "must be spelled"),
            (Self.settings.replacing("1.2.0.0", with: "1.02"), ["PRODUCT_BUNDLE_IDENTIFIER": "a.b"], "leading zeros"),
            ("", [:], "empty"),
            ("<plist>" + String(repeating: "<array>", count: 100_000), [:], "too deeply nested"),
        ]
        for (text, variables, fix) in cases {
            XCTAssertThrowsError(try read(text.utf8, variables: variables), fix) { assertContains("\($0)", fix) }
        }
    }

    private func urlTypes(_ scheme: String) -> String {
        "<key>CFBundleURLTypes</key><array><dict><key>CFBundleURLSchemes</key><array><string>\(scheme)</string></array></dict></array>"
    }

    func testPropertyListWithoutIdentifiersTakesTheGivenBundleID() throws {
        let text = "<plist><dict>\(urlTypes("notes"))</dict></plist>"
        let manifest = try read(text.utf8, bundleID: "com.example.Notes")
        XCTAssertEqual([manifest.bundleID, manifest.entitlement.id], ["com.example.Notes", "com.example.notes"])
        XCTAssertEqual(manifest.urlSchemes, ["notes"])
        assertContains(assertThrows(.invalidArgument) { try read(text.utf8) }, "--bundle-id ID")
    }

    func testRepeatedKeyIsNamedWhereItMatters() throws {
        let text = """
            <plist><dict><key>CFBundleIdentifier</key><string>a.b</string>
            \(urlTypes("first"))
            <!-- \(urlTypes("unused")) -->
            <key>UIFileSharingEnabled</key><true/><key>UIFileSharingEnabled</key><true/>
            \(urlTypes("last"))
            </dict></plist>
            """
        let manifest = try read(text.utf8)
        XCTAssertEqual(manifest.urlSchemes, ["last"])
        let repeats = manifest.warnings.filter { $0.contains("again") }
        XCTAssertEqual(repeats.count, 1)
        assertContains(repeats.joined(), "\"CFBundleURLTypes\" is at line 2 and again at line 5")
    }

    func testMalformedPropertyListIsRefusedWithItsLine() {
        let key = "<key>GDApplicationID</key>"
        let cases = [
            (Self.plist.replacing(key, with: "#ifdef DEBUG\n" + key), "line 7: \"#ifdef\""),
            ("#include \"Version.h\"\n" + Self.plist, "line 1: \"#include\""),
            (Self.plist.replacing(key, with: "<key>GDApplicationID"), "line 7: <key> is never closed"),
            (Self.plist.replacing(key, with: "<Key>GDApplicationID</Key>"), "line 7: <Key>"),
            (Self.plist.replacing(key, with: "=======\n" + key), "line 7: there is text"),
        ]
        for (text, place) in cases { assertContains(assertThrows(.invalidArgument) { try read(text.utf8) }, place) }
    }

    func testCommentsDoNotHideNesting() {
        let text = "<plist>" + String(repeating: "<array><!-- </array> -->", count: 40_000)
        assertContains(assertThrows(.limitExceeded) { try read(text.utf8) }, "too deeply nested")
    }

    func testPropertyListThatOnlyXcodeFindsWellFormedIsRead() throws {
        for text in [Self.plist.replacing("<array>", with: "<array><!-- a -- b -->"), Self.plist + "\nleft over"] {
            XCTAssertEqual(try read(text.utf8).bundleID, "com.example.my-notes")
        }
    }

    func testMalformedXMLDoesNotHideNesting() {
        for (depth, code) in [(1_999, AppKineticsError.Code.limitExceeded), (100_000, .invalidArgument)] {
            let arrays = String(repeating: "<array>", count: depth) + String(repeating: "</array>", count: depth)
            assertThrows(code) { try read("<plist><!-- a -- b -->\(arrays)</plist>".utf8) }
        }
    }

    func testDoctypeDoesNotHideNesting() {
        let arrays = "<plist>" + String(repeating: "<array>", count: 200_000)
        let cases = [
            ("SYSTEM \"x>\(arrays)\"", "has > in an identifier"), ("PUBLIC 'x' 'y>'", "has > in an identifier"),
            ("PUBLIC \"x>\(arrays)\" \"y\"", "public id"), ("[<!-- >\(arrays) -->]", "declarations of its own"),
        ]
        for (doctype, cause) in cases {
            let text = "<!DOCTYPE plist \(doctype)><plist><dict/></plist>"
            assertContains(assertThrows(.invalidArgument) { try read(text.utf8) }, cause)
        }
    }

    func testOnlyContainersThatExpatHasSeenMayBeMany() throws {
        let arrays = String(repeating: "<array/>", count: 2_001)
        let end = "</dict></plist>"
        let seen = Self.plist.replacing(end, with: "<key>Many</key><array>\(arrays)</array>" + end)
        XCTAssertEqual(try read(seen.utf8).bundleID, "com.example.my-notes")
        assertThrows(.limitExceeded) { try read(Self.plist.replacing(end, with: "<!-- \(arrays) -->" + end).utf8) }
    }

    func testLargeMalformedListIsRefusedWithItsOwnCause() {
        let arrays = String(repeating: "<array/>", count: 2_001)
        for (fault, fix) in [("<!-- a -- b -->", "Take the -- out"), ("<string>a & b</string>", "&amp;")] {
            let text = "<plist><array>\n\(fault)\n\(arrays)</array></plist>"
            let message = assertThrows(.invalidArgument) { try read(text.utf8) }
            assertContains(message, "line 2: not well-formed (invalid token)")
            assertContains(message, fix)
        }
    }

    func testIdentifierModifiersReplaceWhatXcodeReplaces() throws {
        let cases = [
            ("My.App", "rfc1034identifier", "My-App"), ("3DView", "rfc1034identifier", "-DView"),
            ("a_b-c 2é", "rfc1034identifier", "a-b-c-2-"), ("My.App", "identifier", "My_App"),
            ("3DView", "identifier", "_DView"), ("a_b-c 2é", "identifier", "a_b_c_2_"),
            ("3D Café", "c99extidentifier", "_D_Café"),
        ]
        for (name, modifier, expected) in cases {
            let text =
                "<plist><dict><key>CFBundleName</key><string>$(NAME:\(modifier))</string><key>CFBundleIdentifier</key><string>a.b</string></dict></plist>"
            XCTAssertEqual(try read(text.utf8, variables: ["NAME": name]).name, expected)
        }
    }

    /// A typed decoding, with a plain replacement of the one variable, is the reference.
    func testEveryPublicSampleGivesItsIdentifiersOrSaysThatItHoldsAPlaceholder() throws {
        var sound: Int = 0
        var placeholders: [String] = []
        for folder in try ["info-plist", "android-settings"].map({ try sharedPath("samples/" + $0) }) {
            for name in try Files.list(folder) {
                let data = try Data(contentsOf: URL(fileURLWithPath: "\(folder)/\(name)"))
                let plain = Data(
                    String(decoding: data, as: UTF8.self).replacing(
                        "$(PRODUCT_BUNDLE_IDENTIFIER)", with: "com.example.given"
                    ).utf8)
                let expected =
                    try name.hasSuffix(".json")
                    ? JSONDecoder().decode(Sample.self, from: plain)
                    : PropertyListDecoder().decode(Sample.self, from: plain)
                do {
                    let manifest = try read(data, bundleID: "com.example.given", variables: [:])
                    XCTAssertEqual(manifest.bundleID, expected.bundleID ?? "com.example.given", name)
                    XCTAssertEqual(manifest.entitlement.description, "\(expected.id)@\(expected.version)", name)
                    XCTAssertEqual(manifest.urlSchemes, expected.types?.flatMap { $0.schemes ?? [] } ?? [], name)
                    sound += 1
                } catch {
                    assertContains("\(error)", "placeholder")
                    placeholders.append(expected.id)
                }
            }
        }
        XCTAssertEqual(sound, 43)
        XCTAssertEqual(placeholders, ["XXXXXXXX", "PLACE YOUR GD APPLICATION ID HERE"])
    }

    private struct Sample: Decodable {
        struct URLType: Decodable {
            enum CodingKeys: String, CodingKey { case schemes = "CFBundleURLSchemes" }

            let schemes: [String]?
        }

        enum CodingKeys: String, CodingKey {
            case bundleID = "CFBundleIdentifier"
            case id = "GDApplicationID"
            case version = "GDApplicationVersion"
            case types = "CFBundleURLTypes"
        }

        let bundleID: String?
        let id: String
        let version: String
        let types: [URLType]?
    }
}
