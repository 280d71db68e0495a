extension String {
    /// The text between double quotes. Languages differ only in `escape`, which spells a scalar that is neither plain
    /// ASCII nor a visible letter.
    func stringLiteral(escape: (Unicode.Scalar) -> String) -> String {
        var literal = "\""
        for scalar in unicodeScalars {
            let isLetter = scalar.properties.isXIDStart && !scalar.properties.isDefaultIgnorableCodePoint
            switch scalar {
            case "\"": literal += "\\\""
            case "\\": literal += "\\\\"
            case "\n": literal += "\\n"
            case " "..."~": literal.unicodeScalars.append(scalar)
            case _ where isLetter: literal.unicodeScalars.append(scalar)
            default: literal += escape(scalar)
            }
        }
        return literal + "\""
    }
}
