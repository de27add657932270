#include "qgemm/Support/CheckLimits.h"

#include "qgemm/Support/Limits.h"

using namespace mlir;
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

Error qgemm::checkNesting(StringRef source) {
  constexpr StringLiteral kOpening = "([{<", kClosing = ")]}>";
  SmallString<64> awaited;
  for (size_t i = 0; i < source.size(); ++i) {
    char c = source[i];
    if (c == '"') {
      i = skipString(source, i);
    } else if (source.substr(i).starts_with("//")) {
      i = std::min(source.find('\n', i), source.size());
    } else if (source.substr(i).starts_with("->") ||
               source.substr(i).starts_with("<=")) {
      ++i;
    } else if (size_t kind = kOpening.find(c); kind != StringRef::npos) {
      awaited.push_back(kClosing[kind]);
    } else if (!awaited.empty() && c == awaited.back()) {
      awaited.pop_back();
    }
    if (std::ssize(awaited) > kMaxSourceNesting)
      return llvm::createStringError(
          "its brackets nest deeper than the limit of " +
          Twine(kMaxSourceNesting) + ", on line " +
          Twine(source.take_front(i).count('\n') + 1));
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
