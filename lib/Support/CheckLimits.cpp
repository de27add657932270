#include "qgemm/Support/CheckLimits.h"

#include "qgemm/Support/Limits.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace mlir::qgemm;
using llvm::Error;

Error qgemm::checkBytes(uint64_t bytes, int64_t limit) {
  if (bytes <= static_cast<uint64_t>(limit))
    return Error::success();
  return llvm::createStringError("it is larger than the limit of " +
                                 Twine(limit / kMiB) + " MiB");
}

/// The position of the quote that ends the string which starts at `i`.
static size_t skipString(StringRef source, size_t i) {
  for (++i; i < source.size() && source[i] != '"' && source[i] != '\n'; ++i)
    i += source[i] == '\\' ? 1 : 0;
  return i;
}

namespace {
/// Measures how deeply text nests, token by token and without recursion.
class NestingScanner {
public:
  /// Takes the token at the start of `text`, and returns its length.
  size_t scan(StringRef text);
  /// The limit that the text so far is past, or nothing.
  std::optional<std::string> findExcess() const;

private:
  size_t scanAlias(StringRef text);
  void reach(int64_t depth) {
    expanded = depth;
    if (defining)
      *defining = std::max(*defining, depth);
  }

  SmallString<64> awaited;
  /// The depth of each alias. A definition is taken to last until the next.
  llvm::StringMap<int64_t> aliases;
  int64_t *defining = nullptr;
  /// The last token, if it was the name of an alias.
  StringRef name;
  int64_t expanded = 0, operators = 0;
};
} // namespace

size_t NestingScanner::scanAlias(StringRef text) {
  size_t length =
      1 + text.drop_front()
              .take_while([](char c) {
                return llvm::isAlnum(c) || StringRef("_$.-").contains(c);
              })
              .size();
  name = text.take_front(length);
  auto known = aliases.find(name);
  if (known == aliases.end())
    return length;
  // No alias refers to itself, so its definition has ended.
  if (&known->second == defining)
    defining = nullptr;
  reach(std::ssize(awaited) + 1 + known->second);
  return length;
}

size_t NestingScanner::scan(StringRef text) {
  constexpr StringLiteral kOpening = "([{<", kClosing = ")]}>";
  char c = text.front();
  if (llvm::isSpace(c))
    return 1;
  if (text.starts_with("//"))
    return std::min(text.find_first_of("\r\n"), text.size());
  if (c == '#' || c == '!')
    return scanAlias(text);

  if (StringRef last = std::exchange(name, "");
      c == '=' && awaited.empty() && !last.empty())
    defining = &aliases[last];
  if (c == '"')
    return std::min(skipString(text, 0) + 1, text.size());
  if (text.starts_with("->") || text.starts_with("<="))
    return 2;

  if (size_t kind = kOpening.find(c); kind != StringRef::npos) {
    awaited.push_back(kClosing[kind]);
    reach(std::ssize(awaited));
  } else if (!awaited.empty() && c == awaited.back()) {
    awaited.pop_back();
  } else if (c == ',' || c == ':' || c == '=') {
    // None of these occurs within an affine expression.
    operators = 0;
  } else if (c == '+' || c == '-' || c == '*' || text.starts_with("mod") ||
             text.starts_with("div")) {
    ++operators;
  }
  return 1;
}

std::optional<std::string> NestingScanner::findExcess() const {
  if (std::ssize(awaited) > kMaxSourceNesting)
    return "its brackets nest deeper than the limit of " +
           std::to_string(kMaxSourceNesting);
  if (expanded > kMaxAliasNesting)
    return "its aliases nest deeper than the limit of " +
           std::to_string(kMaxAliasNesting);
  if (operators > kMaxAffineOperators)
    return "an expression has more operators than the limit of " +
           std::to_string(kMaxAffineOperators);
  return std::nullopt;
}

Error qgemm::checkNesting(StringRef source) {
  NestingScanner scanner;
  for (size_t i = 0; i < source.size();) {
    i += scanner.scan(source.drop_front(i));
    if (std::optional<std::string> excess = scanner.findExcess())
      return llvm::createStringError(
          *excess + ", on line " + Twine(source.take_front(i).count('\n') + 1));
  }
  return Error::success();
}

LogicalResult qgemm::checkFunctionSize(func::FuncOp function) {
  auto check = [&](int64_t count, StringRef what,
                   int64_t limit) -> LogicalResult {
    if (count <= limit)
      return success();
    return emitError(function.getLoc()) << "the function has " << count << what
                                        << ", but the limit is " << limit;
  };
  int64_t ops = 0;
  function.getBody().walk([&](Operation *) { ++ops; });
  return success(
      succeeded(check(ops, " ops", kMaxFunctionOps)) &&
      succeeded(check(function.getNumArguments() + function.getNumResults(),
                      " arguments and results", kMaxParameters)));
}
