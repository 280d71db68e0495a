import FoundationEssentials
import KineticsProtocol

extension Probe {
    static func greetings() throws -> [Probe] {
        let key = Data(1...32)
        var launched = Hello(role: .identity, bundleID: "a.b")
        launched.ticket = key
        launched.isFromEnvironment = true
        launched.isInherited = true
        let hellos = [Hello(role: .anonymous), Hello(role: .activation, bundleID: "a.b", publicKey: key), launched]
        let welcome = Welcome(bundleID: "a.b", isActivated: true, isDevelopment: false, brokerKey: key)
        return try [decoding("hello", samples: hellos), decoding("welcome", samples: [welcome])]
    }
}
