// A C interface to RapidJSON, whose C++ templates Swift cannot call.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum __attribute__((enum_extensibility(closed))) {
    JSONTokenNull,
    JSONTokenTrue,
    JSONTokenFalse,
    JSONTokenNumber,
    JSONTokenString,
    JSONTokenKey,
    JSONTokenObjectStart,
    JSONTokenObjectEnd,
    JSONTokenArrayStart,
    JSONTokenArrayEnd,
} JSONToken;

/// Receives a number as it was spelled, and a string or key with its escapes undone. Returning false ends the parse.
/// The parser recurses, so the handler must refuse deep nesting.
typedef bool (*JSONTokenHandler)(void *context, JSONToken token, const void *text, size_t length);

typedef struct {
    /// A sentence that says what is wrong and quotes no input, or null if all of the text was read.
    const char *fault;
    size_t offset;
} JSONOutcome;

/// Parses UTF-8. A comma may follow the last item of an array or object.
JSONOutcome kinetics_parse_json(const void *text, size_t length, bool allowComments, JSONTokenHandler handler,
                                void *context);

typedef enum __attribute__((enum_extensibility(closed))) {
    UnicodeFormUTF8 __attribute__((swift_name("utf8"))),
    UnicodeFormUTF16LittleEndian,
    UnicodeFormUTF16BigEndian,
    UnicodeFormUTF32LittleEndian,
    UnicodeFormUTF32BigEndian,
} UnicodeForm;

/// Tells the encoding by the byte order mark, or else by the zero bytes of the first characters, as in RFC 4627.
UnicodeForm kinetics_unicode_form(const void *text, size_t length);

#ifdef __cplusplus
}
#endif
