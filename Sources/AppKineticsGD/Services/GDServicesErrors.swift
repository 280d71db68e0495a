// swift-format-ignore-file: AlwaysUseLowerCamelCase

import AppKinetics

/// The domain of AppKinetics' own errors. Codes from 100 on are those of `AppKineticsError.Code`.
public let GDServicesErrorDomain: String = AppKineticsError.domain
/// The number of `general`.
public let GDServicesErrorGeneral: Int = AppKineticsError.Code.general.rawValue
/// The provider did not take the request in time.
public let GDServicesErrorProcessSuspended: Int = 2
/// The number of `applicationNotFound`.
public let GDServicesErrorApplicationNotFound: Int = AppKineticsError.Code.applicationNotFound.rawValue
/// The number of `serviceNotFound`.
public let GDServicesErrorServiceNotFound: Int = AppKineticsError.Code.serviceNotFound.rawValue
/// The number of `serviceVersionNotFound`.
public let GDServicesErrorServiceVersionNotFound: Int = AppKineticsError.Code.serviceVersionNotFound.rawValue
/// The number of `methodNotFound`.
public let GDServicesErrorMethodNotFound: Int = AppKineticsError.Code.methodNotFound.rawValue
/// The number of `notAllowed`.
public let GDServicesErrorNotAllowed: Int = AppKineticsError.Code.notAllowed.rawValue
/// The number of `invalidParams`.
public let GDServicesErrorInvalidParams: Int = AppKineticsError.Code.invalidParams.rawValue
/// The number of `certificateNotFound`.
public let GDServicesErrorCertificateNotFound: Int = AppKineticsError.Code.certificateNotFound.rawValue
/// The number of `enterpriseUserNotMatch`.
public let GDServicesErrorEnterpriseUserNotMatch: Int = AppKineticsError.Code.enterpriseUserNotMatch.rawValue
/// The number of `serviceDisabled`.
public let GDServicesServiceDisabled: Int = AppKineticsError.Code.serviceDisabled.rawValue
/// The number of `versionDisabled`.
public let GDServicesVersionDisabled: Int = AppKineticsError.Code.versionDisabled.rawValue
/// The number of `methodDisabled`.
public let GDServicesMethodDisabled: Int = AppKineticsError.Code.methodDisabled.rawValue
/// Linux only: the key in an error's user info of "no", "yes" or "unknown", for whether the provider got the request.
public let GDServicesErrorDeliveredKey: String = "delivered"

extension NSError {
    /// The codes that AppKinetics on other platforms has too.
    private static let common: [AppKineticsError.Code] = [
        .general, .applicationNotFound, .serviceNotFound, .serviceVersionNotFound, .methodNotFound, .notAllowed,
        .invalidParams, .certificateNotFound, .enterpriseUserNotMatch, .serviceDisabled, .versionDisabled,
        .methodDisabled,
    ]

    /// Any error as GD code expects it.
    static func services(_ error: any Error) -> NSError {
        if let error = error as? ServiceError {
            return NSError(
                domain: error.domain, code: error.code,
                userInfo: error.userInfo.mapValues(\.asObject).merging([NSLocalizedDescriptionKey: error.message]) {
                    $1
                })
        }
        let error = AppKineticsError(wrapping: error)
        let code =
            [.timedOut: GDServicesErrorProcessSuspended, .invalidArgument: GDServicesErrorInvalidParams][error.code]
            ?? error.code.rawValue
        return NSError(
            domain: GDServicesErrorDomain, code: code,
            userInfo: [NSLocalizedDescriptionKey: error.message, GDServicesErrorDeliveredKey: error.delivered.rawValue])
    }

    /// The error as a provider's reply. Entries of the user info that cannot travel go as their descriptions.
    var asReply: any Error {
        let details = userInfo.filter { $0.key != NSLocalizedDescriptionKey && $0.key != GDServicesErrorDeliveredKey }
            .mapValues { (try? Value(object: $0)) ?? .string("\($0)") }
        let isServicesDomain = domain == GDServicesErrorDomain
        if isServicesDomain, details.isEmpty, let known = Self.common.first(where: { $0.rawValue == code }) {
            return AppKineticsError(known, localizedDescription)
        }
        return ServiceError(
            code: code, message: localizedDescription, userInfo: details, domain: isServicesDomain ? domain : "")
    }
}
