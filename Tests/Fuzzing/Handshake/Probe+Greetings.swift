import FoundationEssentials
import KineticsProtocol

extension Probe {
    static func greetings() throws -> [Probe] {
        let key = Data(1...32)
        let hellos = [Hello(role: .anonymous), Hello(role: .activation, bundleID: "a.b", publicKey: key)]
        let welcome = Welcome(bundleID: "a.b", isActivated: true, isDevelopment: false, brokerKey: key)
        return try [decoding("hello", samples: hellos), decoding("welcome", samples: [welcome])]
    }
}
