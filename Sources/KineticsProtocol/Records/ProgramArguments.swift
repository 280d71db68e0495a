/// The arguments that an app's executable is registered with.
package struct ProgramArguments: Codable, Hashable, Sendable {
    package var words: [String]
    /// Where it was registered, and so where it is launched.
    package var folder: String
    /// The absolute path of the file among `words` that the program runs, where it runs one.
    package var script: String?

    package init(words: [String], folder: String, script: String? = nil) {
        self.words = words
        self.folder = folder
        self.script = script
    }
}
