import KineticsModel

extension World {
    /// What `doctor` finds wrong in one of its checks.
    func troubles(in check: String, variables: [String: String?] = [:]) throws -> [(message: String, fix: String)] {
        let findings = try attempt(["doctor", "--json"], variables: variables).json["findings"]?.array ?? []
        return findings.filter { $0["check"]?.string == check && $0["level"] != "ok" }.map {
            ($0["message"]?.string ?? "", $0["fix"]?.string ?? "")
        }
    }
}
