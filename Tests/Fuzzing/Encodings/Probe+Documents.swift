import KineticsCatalog
import KineticsGenerator
import KineticsModel
import KineticsProtocol

extension Probe {
    /// The files that people write.
    static func documents() -> [Probe] { [policies(), definitions(), generatedCode(), manifests(), appFiles()] }

    private static func policies() -> Probe {
        let seed = """
            {"idleTimeout": 60, "authDelegates": ["a.b"], "disabled": [{"service": "a.*", "version": "1"}],
             "auditCalls": ["a.b", {"service": "*", "provider": "a.c"}],
             "accessRules": [{"service": "*", "methods": ["m"], "allow": ["a.*"], "deny": ["a.c"]}],
             "appConfig": {"a.b": {"config": "x", "servers": [{"server": "example.com", "port": 443}]}}}
            """
        return Probe(name: "policy", seeds: [Array(seed.utf8)]) { bytes in
            guard let policy = try unlessRefused({ try Policy(Document.json(bytes, source: "The input")) }) else {
                return false
            }
            let stored = try [UInt8](cbor: policy.settings)
            try demand(Policy(CBORReader.decode(stored)).settings == policy.settings, "a stored policy loads again")
            return true
        }
    }

    private static func definitions() -> Probe {
        Probe(name: "definition", seeds: DefinitionLibrary().all.map { Array($0.document.description.utf8) }) { bytes in
            let definition = try unlessRefused { try ServiceDefinition(Document.json(bytes, source: "The input")) }
            guard let definition else { return false }
            try demand(ServiceDefinition(definition.document).key == definition.key, "a stored definition loads again")
            return true
        }
    }

    private static func generatedCode() -> Probe {
        let seed = #"""
            {"service-id": "a.b", "version": "1", "code-name": "B", "topics": {"a.b.c": {"description": "*/\r"}},
             "methods": {"init": {"errors": {"1": "\\(x)"}, "items": {"title": "Type", "enum": ["", "é", null]},
              "parameters": {"type": "object", "required": ["+"], "properties": {"a_b": {"type": "UInt8Array"}}}}}}
            """#
        return Probe(name: "generated code", seeds: [Array(seed.utf8)]) { bytes in
            let definition = try unlessRefused { try ServiceDefinition(Document.json(bytes, source: "The input")) }
            guard let definition else { return false }
            let code = try unlessRefused { try Language.swift.generate(from: definition) }
            guard let text = code?.text else { return false }
            let python = try Language.python.generate(from: definition).text
            let scalars = (text + python).unicodeScalars
            try demand(!scalars.contains { $0.isControl && $0 != "\n" }, "it holds no control character")
            let comments = python.fields(separatedBy: "\n").filter { $0.utf8.first == UInt8(ascii: "#") }
            try demand(comments.count == 5, "the Python has no comment but the generator's own")
            let outermost = text.fields(separatedBy: "\n").filter { line in
                ![" ", "//", "public import "].contains { line.utf8.starts(with: $0.utf8) }
            }
            try demand(outermost.count == 2, "it declares nothing outside its namespace")
            return true
        }
    }

    private static func appFiles() -> Probe {
        let seed = """
            {"bundleID": "a.b", "name": "N", "version": 2, "icon": "notes", "worker": ["cat", "-u"], "provides": ["a.c@1"],
             "uses": "a.d", "subscribes": ["a.t"], "schemes": ["notes:"], "idleExit": 5,
             "sandbox": {"allow": ["network", "read=~/.fonts", "write=out", "env=LANG"]}}
            """
        return Probe(name: "app file", seeds: [Array(seed.utf8)]) { bytes in
            guard let file = try unlessRefused({ try AppFile.read(bytes, source: "The input", in: "/nonexistent") })
            else { return false }
            var request = RegisterApp(bundleID: file.app.bundleID)
            request.file = file.app
            guard let app = try unlessRefused({ try request.applied(to: nil) }) else { return false }
            try demand([UInt8](cbor: app).decodeCBOR(AppRegistration.self) == app, "a stored app loads again")
            let lines = AppPowers(of: app).gains(beyond: nil)
            try demand(
                !lines.joined().unicodeScalars.contains(where: \.isControl), "it cannot forge a line of a prompt")
            return true
        }
    }

    private static func manifests() -> Probe {
        let seeds = [
            #"{"GDApplicationID": "a.b", "GDApplicationVersion": "1.0.0.0"}"#,
            """
            <?xml version="1.0" encoding="UTF-8"?><plist><dict><key>GDApplicationID</key><string>a.b</string>
            <key>CFBundleIdentifier</key><string>a.$(NAME:rfc1034identifier:lower)</string><key>CFBundleURLTypes</key>
            <array><dict><key>CFBundleURLSchemes</key><array><string>notes</string></array></dict></array></dict></plist>
            """,
            """
            <!DOCTYPE plist><plist><dict><!-- <key>A</key> --><key>CFBundleName</key><string><![CDATA[<a>]]></string>
            <key>CFBundleName</key><string/><key>B</key><true/></dict></plist>
            """,
        ]
        let variables = ["NAME": "My App", BuildSettings.bundleIDVariable: "a.my-app"]
        return Probe(name: "manifest", seeds: seeds.map { Array($0.utf8) }) { bytes in
            let manifest = try unlessRefused {
                try Manifest(bytes, source: "The input", bundleID: nil, variables: variables)
            }
            guard let manifest else { return false }
            try demand(Value(encoding: manifest).survivesRoundTrip(as: Manifest.self), "the broker can read it")
            return true
        }
    }
}
