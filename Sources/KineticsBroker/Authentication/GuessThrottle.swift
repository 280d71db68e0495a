/// How wrong guesses at an app's access key are slowed.
struct GuessThrottle {
    private static let freeGuesses: Int = 3
    private static let longestWait: Int64 = 300

    var wrongGuesses: Int = 0
    /// Seconds since 1970.
    var lastWrongGuess: Int64 = 0

    /// Seconds until the next guess is looked at. A clock that was set back does not lengthen the wait.
    func wait(at now: Int64) -> Int64 {
        guard wrongGuesses >= Self.freeGuesses, now >= lastWrongGuess else { return 0 }
        let delay = min(Self.longestWait, 5 << Int64(min(16, wrongGuesses - Self.freeGuesses)))
        return max(0, lastWrongGuess + delay - now)
    }
}
