// Cuts PTX into words and single marks, and counts its lines.

#ifndef QGEMM_LIB_SIMULATOR_LEXER_H
#define QGEMM_LIB_SIMULATOR_LEXER_H

#include "Parser.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::qgemm::simulator {

/// After an error, every token is empty, so all loops end.
class Lexer {
public:
  explicit Lexer(StringRef text) : rest(text) { next(); }

  StringRef next() {
    StringRef last = token;
    skipSpace();
    auto isWord = [](char c) {
      return llvm::isAlnum(c) || StringRef("_$%.").contains(c);
    };
    size_t length = 0;
    while (length < rest.size()) {
      bool isQualifier = rest.substr(length).starts_with("::");
      if (!isQualifier && !isWord(rest[length]))
        break;
      length += isQualifier ? 2 : 1;
    }
    token = rest.take_front(std::max<size_t>(length, 1));
    rest = rest.drop_front(token.size());
    return last;
  }
  bool accept(StringRef wanted) { return token == wanted && !next().empty(); }
  void expect(StringRef wanted) {
    if (!accept(wanted))
      fail("expected '" + wanted + "', but found '" + token + "'");
  }
  void skipLine() {
    rest = rest.substr(rest.find('\n'));
    next();
  }
  void fail(const Twine &message) {
    if (error.empty())
      error = ("line " + Twine(line) + ": " + message).str();
    token = rest = "";
  }

  StringRef token;
  int line = 1;
  std::string error;

private:
  void skipSpace() {
    for (size_t length = 1; length > 0; rest = rest.drop_front(length)) {
      StringRef space = rest.starts_with("//")
                            ? rest.take_front(rest.find('\n'))
                            : rest.take_while(llvm::isSpace);
      line += space.count('\n');
      length = space.size();
    }
  }

  StringRef rest;
};

} // namespace mlir::qgemm::simulator

#endif // QGEMM_LIB_SIMULATOR_LEXER_H
