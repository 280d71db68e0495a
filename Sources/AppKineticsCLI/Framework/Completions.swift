/// Shell completions, made from the same table as the help.
enum Completions {
    static let generators: [String: @Sendable ([Verb]) -> String] = ["bash": bash, "zsh": zsh, "fish": fish]

    private static let listApps: String =
        #"appkinetics app list --json 2>/dev/null | grep -o '"bundleID":"[^"]*' | cut -d '"' -f 4"#

    private static func nouns(_ verbs: [Verb]) -> [String] {
        var nouns: [String] = []
        for verb in verbs where !nouns.contains(verb.words[0]) { nouns.append(verb.words[0]) }
        return nouns
    }

    private static func options(_ verb: Verb) -> [Option] { verb.options + [.json, .help] }

    private static func takesApp(_ verb: Verb) -> Bool { verb.operands.first?.name == "BUNDLE" }

    private static func caseOfVerb(_ verb: Verb) -> String {
        let flags = options(verb).map(\.name).joined(separator: " ")
        let apps = takesApp(verb) ? "; [[ $verb == \" \(verb.name)\" ]] && apps=1" : ""
        return "        \" \(verb.name)\"|\" \(verb.name) \"*) flags='\(flags)'\(apps) ;;"
    }

    /// Nil where the word is a whole verb.
    private static func caseOfNoun(_ noun: String, among verbs: [Verb]) -> String? {
        let actions = verbs.filter { $0.words.count == 2 && $0.words[0] == noun }.map { $0.words[1] }
        guard !actions.isEmpty else { return nil }
        return "        \" \(noun)\") offers='\(actions.joined(separator: " "))'; flags='--help' ;;"
    }

    /// The body that bash and zsh share. It reads `typed` and `current`, and leaves the candidates in `offers`.
    private static func chooser(_ verbs: [Verb]) -> String {
        let valued = Option.alwaysValued(in: verbs)
        func pattern(_ chosen: [Option]) -> String { Set(chosen.map(\.name)).sorted().joined(separator: "|") }
        let cases = verbs.map(caseOfVerb) + nouns(verbs).compactMap { caseOfNoun($0, among: verbs) }
        return """
                local word verb='' pending='' flags='' apps='' offers=''
                for word in "${typed[@]}"; do
                    if [[ -n $pending ]]; then pending=''; continue; fi
                    case $word in
                        --) pending=--; break ;;
                        \(pattern(valued))) pending=$word ;;
                        -*) ;;
                        *) verb="$verb $word" ;;
                    esac
                done
                case $verb in
                    '') offers='\(nouns(verbs).joined(separator: " "))'; flags='--help --version' ;;
            \(cases.joined(separator: "\n"))
                esac
                case $pending in
                    '') if [[ $current == -* ]]; then offers=$flags; apps=''; fi ;;
                    \(pattern(valued.filter { $0.value == "BUNDLE" }))) apps=1 ;;
                    *) offers=''; apps='' ;;
                esac
                if [[ -n $apps ]]; then offers=$(\(listApps)); fi
            """
    }

    private static func bash(_ verbs: [Verb]) -> String {
        """
        _appkinetics() {
            local current=${COMP_WORDS[COMP_CWORD]} typed=("${COMP_WORDS[@]:1:COMP_CWORD-1}")
        \(chooser(verbs))
            mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$current")
        }
        complete -o default -F _appkinetics appkinetics
        """
    }

    private static func zsh(_ verbs: [Verb]) -> String {
        """
        #compdef appkinetics
        _appkinetics() {
            local current=${words[CURRENT]}
            local -a typed=("${(@)words[2,CURRENT-1]}")
        \(chooser(verbs))
            if [[ -n $offers ]]; then compadd -- ${=offers}; else _files; fi
        }
        if [[ $funcstack[1] == _appkinetics ]]; then _appkinetics "$@"; else compdef _appkinetics appkinetics; fi
        """
    }

    private static func fish(_ verbs: [Verb]) -> String {
        func quote(_ text: String) -> String {
            "'" + text.map { $0 == "'" || $0 == "\\" ? "\\\($0)" : String($0) }.joined() + "'"
        }
        let valued = Set(Option.alwaysValued(in: verbs).map(\.name)).sorted().joined(separator: " ")
        let functions = """
            function __appkinetics_verb --description 'Whether the words so far, less the options, match a pattern'
                set -l verb ''
                set -l pending ''
                for word in (commandline -opc)[2..-1]
                    if test -n "$pending"
                        set pending ''
                    else if contains -- $word \(valued)
                        set pending $word
                    else if not string match -q -- '-*' $word
                        set verb "$verb$word "
                    end
                end
                string match -q -- "$argv[1]" "$verb"
            end
            function __appkinetics_apps
                \(listApps)
            end
            """
        func rule(_ pattern: String, _ rest: String) -> String {
            "complete -c appkinetics -n \"__appkinetics_verb '\(pattern)'\" \(rest)"
        }
        var lines = [functions]
        for noun in nouns(verbs) {
            let description = verbs.first { $0.name == noun }.map { " -d \(quote($0.summary))" } ?? ""
            lines.append(rule("", "-f -a \(noun)\(description)"))
        }
        for verb in verbs {
            if verb.words.count == 2 {
                lines.append(rule(verb.words[0] + " ", "-f -a \(verb.words[1]) -d \(quote(verb.summary))"))
            }
            if takesApp(verb) { lines.append(rule(verb.name + " ", "-f -a '(__appkinetics_apps)'")) }
            for option in options(verb) {
                let value =
                    switch option.value {
                    case nil: ""
                    case "BUNDLE": " -x -a '(__appkinetics_apps)'"
                    default: " -r"
                    }
                lines.append(rule(verb.name + " *", "-l \(option.name.dropFirst(2))\(value) -d \(quote(option.help))"))
            }
        }
        return lines.joined(separator: "\n")
    }
}
