import AppKinetics
import KineticsContainer

func withStore<Success>(_ path: String, _ body: (FileStore, SecurePath) throws -> Success) throws -> Success {
    try reportingAsFileError {
        let store = try Runtime.shared.application().files.store
        return try body(store, StoredPlace(path, in: store).path)
    }
}

func reportingAsFileError<Success>(_ body: () throws -> Success) throws -> Success {
    do {
        return try body()
    } catch let error as AppKineticsError {
        let codes: [AppKineticsError.Code: GDFileManagerError] = [
            .fileNotFound: .pathDoesNotExist, .fileExists: .pathAlreadyExists, .folderNotEmpty: .directoryNotEmpty,
            .invalidPath: .pathError, .invalidArgument: .pathError,
            .permissionDenied: .permissionError, .notAuthorized: .permissionError, .unsupportedVersion: .notSupported,
        ]
        throw NSError.files(codes[error.code] ?? .ioError, error.message)
    }
}

extension NSError {
    static func files(_ code: GDFileManagerError, _ message: String) -> NSError {
        NSError(domain: GDFileManagerErrorDomain, code: code.rawValue, userInfo: [NSLocalizedDescriptionKey: message])
    }
}
