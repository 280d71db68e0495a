#include "CRapidJSON.h"

#include <rapidjson/encodedstream.h>
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <cstring>

using namespace rapidjson;

namespace {

constexpr unsigned flags = kParseNumbersAsStringsFlag | kParseTrailingCommasFlag;

struct Forwarder : BaseReaderHandler<UTF8<>, Forwarder> {
    JSONTokenHandler handler;
    void *context;

    bool send(JSONToken token, const char *text = nullptr, size_t length = 0) {
        return handler(context, token, text, length);
    }
    bool Null() { return send(JSONTokenNull); }
    bool Bool(bool value) { return send(value ? JSONTokenTrue : JSONTokenFalse); }
    bool RawNumber(const char *text, SizeType length, bool) { return send(JSONTokenNumber, text, length); }
    bool String(const char *text, SizeType length, bool) { return send(JSONTokenString, text, length); }
    bool Key(const char *text, SizeType length, bool) { return send(JSONTokenKey, text, length); }
    bool StartObject() { return send(JSONTokenObjectStart); }
    bool EndObject(SizeType) { return send(JSONTokenObjectEnd); }
    bool StartArray() { return send(JSONTokenArrayStart); }
    bool EndArray(SizeType) { return send(JSONTokenArrayEnd); }
};

/// RapidJSON's own sentence, except where that would mislead or say too little.
const char *describe(ParseErrorCode code) {
    switch (code) {
    case kParseErrorStringEscapeInvalid: return "A string holds a line break, a control character or an unknown escape.";
    case kParseErrorValueInvalid: return "Expected a string in double quotes, a number, true, false, null, [ or {.";
    case kParseErrorUnspecificSyntaxError: return "A slash starts no comment.";
    default: return GetParseError_En(code);
    }
}

}  // namespace

// RapidJSON judges a number's size by its spelling, even when it is asked for the text alone, and so refuses 0e400.
// Release 0.1.0 reads such numbers, so they are handed over like any other, and the receiver decides by their value.
template <>
template <>
void Reader::ParseNumber<flags>(MemoryStream &stream, Forwarder &forwarder) {
    const char *start = stream.src_;
    size_t offset = stream.Tell();
    ParseNumber<kParseNumbersAsStringsFlag>(stream, forwarder);
    if (GetParseErrorCode() != kParseErrorNumberTooBig) return;
    parseResult_.Clear();
    while (stream.Peek() != 0 && std::strchr("0123456789.eE+-", stream.Peek())) stream.Take();
    if (!forwarder.send(JSONTokenNumber, start, stream.Tell() - offset)) SetParseError(kParseErrorTermination, offset);
}

template <>
template <>
void Reader::ParseNumber<flags | kParseCommentsFlag>(MemoryStream &stream, Forwarder &forwarder) {
    ParseNumber<flags>(stream, forwarder);
}

JSONOutcome kinetics_parse_json(const void *text, size_t length, bool allowComments, JSONTokenHandler handler,
                                void *context) {
    MemoryStream stream(static_cast<const char *>(text), length);
    Forwarder forwarder{{}, handler, context};
    Reader reader;
    ParseResult result = allowComments ? reader.Parse<flags | kParseCommentsFlag>(stream, forwarder)
                                       : reader.Parse<flags>(stream, forwarder);
    // RapidJSON takes a zero byte for the end of the text, and would ignore whatever follows it.
    if (!result.IsError() && stream.Tell() < length) result.Set(kParseErrorDocumentRootNotSingular, stream.Tell());
    if (!result.IsError()) return {nullptr, length};
    return {describe(result.Code()), result.Offset()};
}

UnicodeForm kinetics_unicode_form(const void *text, size_t length) {
    static_assert(int(kUTF8) == UnicodeFormUTF8 && int(kUTF16LE) == UnicodeFormUTF16LittleEndian &&
                      int(kUTF16BE) == UnicodeFormUTF16BigEndian && int(kUTF32LE) == UnicodeFormUTF32LittleEndian &&
                      int(kUTF32BE) == UnicodeFormUTF32BigEndian,
                  "UnicodeForm has the values of RapidJSON's UTFType");
    const char *bytes = static_cast<const char *>(text);
    // RFC 4627 needs two ASCII characters, which a lone digit or string may lack. RapidJSON then takes this default.
    UTFType assumed = kUTF8;
    if (length >= 2 && bytes[0] == 0) assumed = kUTF16BE;
    if (length >= 2 && bytes[1] == 0) assumed = kUTF16LE;
    MemoryStream stream(bytes, length);
    return static_cast<UnicodeForm>(AutoUTFInputStream<unsigned, MemoryStream>(stream, assumed).GetType());
}
