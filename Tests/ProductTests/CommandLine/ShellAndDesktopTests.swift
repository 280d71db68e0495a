import KineticsSystem
import XCTest

final class ShellAndDesktopTests: ProductTestCase {
    func testEachShellCompletesVerbsFlagsAndApps() throws {
        try world.startBroker()
        try world.addApp(consumer)
        let drivers = [
            "bash":
                #"source <(appkinetics completions bash); COMP_WORDS=($0); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _appkinetics; printf '%s\n' "${COMPREPLY[@]}""#,
            "zsh":
                #"compdef() { :; }; compadd() { shift; print -l -- ${(M)@:#$words[-1]*}; }; source <(appkinetics completions zsh); words=(${=0}); CURRENT=$#words; _appkinetics"#,
            "fish": #"appkinetics completions fish | source; complete -C $argv[1] | cut -f 1"#,
        ]
        let cases = [
            "sta": "status", "app insp": "inspect", "files --as x pu": "put", "call x --no": "--no-reply",
            "call --as com.ex": consumer, "app show com.ex": consumer,
        ]
        for (shell, driver) in drivers {
            try XCTSkipIf(Path.program(named: shell) == nil, "\(shell) is not installed.")
            for (typed, expected) in cases {
                XCTAssertEqual(
                    try world.start([shell, "-c", driver, "appkinetics " + typed]).finish().output, expected + "\n",
                    "\(shell): \(typed)")
            }
        }
    }

    func testManualPageHasEveryVerbAndItsOptions() throws {
        let page = try world.cli("manual").output.replacing("\\-", with: "-").replacing("\\&", with: "")
        for part in [".TH APPKINETICS 1", ".SS access-key issue", ".B --attach FILE", ".SS doctor"] {
            assertContains(page, part)
        }
    }

    func testDesktopEntryLetsXDGOpenReachTheAppAndEscapesItsName() throws {
        try XCTSkipIf(
            Path.program(named: "xdg-open") == nil || Path.program(named: "desktop-file-validate") == nil,
            "xdg-utils or desktop-file-utils is not installed.")
        try world.startBroker()
        let manifest =
            "<plist><dict><key>CFBundleIdentifier</key><string>\(provider)</string><key>CFBundleName</key><string>Notes\\\nExec=touch owned</string></dict></plist>"
        try world.cli(
            "app", "register", world.write("Info.plist", manifest.utf8), "--scheme", "Notes", "--scheme",
            "com.good.gd.discovery", "--", "sh", "-c", "cat >seen")
        try world.shell("mkfifo seen; mkdir .config")
        let entry = try world.cli("app", "desktop-entry", provider, "--json").json
        XCTAssertEqual(entry["mimeTypes"], ["x-scheme-handler/notes"])
        let path = try XCTUnwrap(entry["file"]?.string)
        XCTAssertEqual(
            try world.shell("desktop-file-validate \(path.shellWord); grep -c ^Exec= \(path.shellWord)").output, "1\n")
        XCTAssertEqual(
            try world.shell("DISPLAY=:none xdg-open 'notes://plan?a=b'; cat seen").json, ["url": "notes://plan?a=b"])
        try world.cli("app", "desktop-entry", provider, "--remove")
        XCTAssertFalse(Files.exists(path))
    }
}
