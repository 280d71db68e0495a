/// A question that waits for the person, as `status` shows it.
package struct PendingPrompt: Codable, Hashable, Sendable {
    /// As many as are worth showing.
    package static let most: Int = 16

    /// The app that raised it, or the agent's ID for a command that acts for none.
    package var app: String
    package var pid: Int32
    /// Its first line.
    package var question: String
    /// The processes that show it. There are none where nobody can be asked.
    package var shownBy: [Int32]

    package init(app: String, pid: Int32, question: String, shownBy: [Int32]) {
        self.app = app
        self.pid = pid
        self.question = question
        self.shownBy = shownBy
    }

    package var summary: String {
        let raiser = app == Product.agentID ? "the command line" : app
        let places = shownBy.map { $0 == pid ? "that process" : "process \($0)" }.joined(separator: " and ")
        let state = shownBy.isEmpty ? "cannot be shown anywhere" : "is being shown by \(places)"
        return "A prompt raised by \(raiser) (process \(pid)) \(state)."
    }
}
