import Glibc
import KineticsModel

/// Makes a system call that reports failure as -1, again after each interruption.
///
/// `action` completes the sentence "Cannot ...".
@discardableResult @inlinable
package func systemCall<Result: FixedWidthInteger>(_ action: @autoclosure () -> String, _ call: () -> Result) throws
    -> Result
{
    while true {
        let result = call()
        if result != -1 { return result }
        let code = errno
        if code != EINTR { throw AppKineticsError(errno: code, action()) }
    }
}

extension AppKineticsError {
    @usableFromInline
    package init(errno number: Int32, _ action: String) {
        let code: Code =
            switch number {
            case ENOENT: .fileNotFound
            case EEXIST: .fileExists
            case ENOTEMPTY: .folderNotEmpty
            case ENOTDIR, EISDIR, ENAMETOOLONG, ELOOP: .invalidPath
            case EACCES, EPERM, EROFS: .permissionDenied
            case EMFILE, ENFILE: .limitExceeded
            default: .ioError
            }
        let fix =
            switch number {
            case ENOSPC, EDQUOT: " Free some space and try again."
            case EROFS: " Mount its disk for writing again. One that has had errors may need a repair first."
            case EMFILE: " Close some files, or raise the limit with: ulimit -n"
            default: ""
            }
        self.init(code, "Cannot \(action): \(String(cString: strerror(number))).\(fix)")
        systemCode = number
    }
}

/// Runs `body`, and gives nil where it fails with one of these `errno` values.
package func ignoring<Result>(_ numbers: Int32..., body: () throws -> Result) throws -> Result? {
    do {
        return try body()
    } catch let error as AppKineticsError where numbers.contains(error.systemCode) {
        return nil
    }
}
