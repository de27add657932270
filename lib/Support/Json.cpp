#include "qgemm/Support/Json.h"

#include "qgemm/Support/Limits.h"

using namespace llvm;

Expected<json::Value> mlir::qgemm::parseJson(StringRef text) {
  // The outermost object is not an entry.
  int64_t depth = 0, entries = -1;
  bool isInString = false;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    if (c == '"')
      isInString = !isInString;
    else if (isInString)
      i += c == '\\' ? 1 : 0;
    else if (c == ']' || c == '}')
      --depth;
    else if ((c == '[' || c == '{') && ++depth > kMaxJsonNesting)
      return createStringError("nests more than " + Twine(kMaxJsonNesting) +
                               " deep");
    else if (c == '{' && ++entries > kMaxFileEntries)
      return createStringError("has more than the limit of " +
                               Twine(kMaxFileEntries) + " entries");
  }
  Expected<json::Value> value = json::parse(text);
  if (!value)
    return createStringError("is not JSON: " + toString(value.takeError()));
  return value;
}
