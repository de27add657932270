#include "Parser.h"

#include "Lexer.h"
#include "llvm/ADT/StringMap.h"

#include <bit>

namespace mlir::qgemm::simulator {
namespace {

class Parser : public Lexer {
public:
  using Lexer::Lexer;

  void findEntry(StringRef name);
  void parseSignature();
  void parseBlock(int depth);

  Function function;

private:
  struct Scope {
    llvm::StringMap<Register> registers;
    /// The first register and the count of each `%r<9>`.
    llvm::StringMap<std::pair<Register, uint32_t>> ranges;
    llvm::StringMap<int64_t> labels;
    /// The branches whose label is yet to be found.
    std::vector<std::pair<size_t, StringRef>> branches;
  };

  int64_t parseNumber();
  uint32_t parseCount();
  unsigned parseShape();
  /// Returns its size. Its address is the first aligned one from `end`.
  uint32_t parseVariable(uint32_t &end);
  void parseRegisters();
  Register parseValue(std::optional<int64_t> &number);
  Operand parseOperand();
  void parseStatement();
  void closeScope();

  std::vector<Scope> scopes;
  llvm::StringMap<int64_t> symbols;
};

int64_t Parser::parseNumber() {
  bool isNegative = accept("-");
  StringRef text = token;
  uint64_t bits = 0;
  double real = 0;
  if (text.contains('.') && !text.getAsDouble(real))
    bits = std::bit_cast<uint32_t>(static_cast<float>(real));
  else if (text.consume_front("0f") || text.consume_front("0d")
               ? text.getAsInteger(16, bits)
               : text.rtrim('U').getAsInteger(0, bits))
    fail("expected a number, but found '" + token + "'");
  next();
  return static_cast<int64_t>(isNegative ? -bits : bits);
}

uint32_t Parser::parseCount() {
  constexpr int64_t kLargest = 1 << 20;
  int64_t count = parseNumber();
  if (count < 1 || count > kLargest)
    fail("a size must be from 1 to " + Twine(kLargest));
  return std::clamp<int64_t>(count, 1, kLargest);
}

unsigned Parser::parseShape() {
  unsigned product = parseCount();
  while (accept(","))
    product = llvm::SaturatingMultiply(product, parseCount());
  return product;
}

uint32_t Parser::parseVariable(uint32_t &end) {
  uint32_t alignment = 1, bytes = 1, bits = 0;
  // What follows `.ptr` is about the memory that it points to.
  for (bool isPointer = false; token.starts_with(".");) {
    StringRef word = next();
    isPointer |= word == ".ptr";
    if (uint32_t wanted = word == ".align" ? parseCount() : 0)
      alignment = isPointer ? alignment : wanted;
    else if (!word.substr(2).getAsInteger(10, bits))
      bytes = std::clamp(bits / 8, 1U, 16U);
  }
  end = llvm::alignTo(end, std::max(alignment, bytes));
  symbols[next()] = end;
  if (accept("[") && !accept("]")) {
    bytes *= parseCount();
    expect("]");
  }
  end += bytes;
  if (end > 1 << 20)
    fail("the variables take more than 1 MiB");
  return bytes;
}

void Parser::findEntry(StringRef name) {
  while (!token.empty()) {
    if (accept(".target")) {
      next().substr(3).rtrim("af").getAsInteger(10, function.architecture);
    } else if (accept(".extern") && accept(".shared")) {
      uint32_t start = kSharedStart;
      parseVariable(start);
    } else if (next() == ".entry" && token == name) {
      line = 1;
      function.name = next();
      return;
    }
  }
}

void Parser::parseSignature() {
  expect("(");
  while (accept(".param")) {
    uint32_t bytes = parseVariable(function.parameterBytes);
    function.parameterSizes.push_back(bytes);
    function.parameterOffsets.push_back(function.parameterBytes - bytes);
    accept(",");
  }
  expect(")");
  while (token.starts_with(".")) {
    if (accept(".maxntid"))
      function.maxThreads = std::min(function.maxThreads, parseShape());
    else if (accept(".reqntid"))
      function.requiredThreads = parseShape();
    else if (accept(".minnctapersm") || accept(".maxnreg"))
      parseCount();
    else if (accept(".reqnctapercluster")) {
      function.clusterSize = parseCount();
      if (accept(",") && parseShape() != 1)
        fail("the simulator knows only clusters along x");
    } else if (!accept(".explicitcluster"))
      fail("the simulator does not know the directive " + token);
  }
  expect("{");
}

void Parser::parseRegisters() {
  next();
  do {
    StringRef name = next();
    if (accept("<")) {
      uint32_t count = parseCount();
      scopes.back().ranges[name] = {function.registerCount, count};
      function.registerCount += count;
      expect(">");
    } else {
      scopes.back().registers[name] = function.registerCount++;
    }
    if (function.registerCount > 1 << 20)
      fail("there are too many registers");
  } while (accept(","));
  expect(";");
}

Register Parser::parseValue(std::optional<int64_t> &number) {
  auto intern = [&](auto &table, auto key) {
    auto [entry, isNew] = table.try_emplace(key, function.registerCount);
    function.registerCount += isNew;
    return entry->second;
  };
  if (token == "-" || (!token.empty() && llvm::isDigit(token.front())))
    return intern(function.constants, *(number = parseNumber()));
  StringRef name = next(), stem = name.rtrim("0123456789");
  uint32_t index = 0;
  for (const Scope &scope : llvm::reverse(scopes)) {
    if (Register found = scope.registers.lookup(name))
      return found;
    auto [first, count] = scope.ranges.lookup(stem);
    if (!name.substr(stem.size()).getAsInteger(10, index) && index < count)
      return first + index;
  }
  if (symbols.contains(name))
    return intern(function.constants, symbols[name]);
  if (name.starts_with("%"))
    return intern(function.specialRegisters, name);
  if (name != "_")
    fail("'" + name +
         "' is no register, parameter, local variable or "
         "dynamic shared memory");
  return kSink;
}

Operand Parser::parseOperand() {
  Operand operand;
  std::optional<int64_t> unused;
  auto parseList = [&] {
    do
      operand.registers.push_back(parseValue(unused));
    while (accept(","));
    expect("}");
  };
  if (accept("{")) {
    operand.kind = Operand::Kind::Vector;
    parseList();
  } else if (accept("[")) {
    operand.kind = Operand::Kind::Address;
    operand.registers.push_back(parseValue(unused));
    operand.number = accept("+") ? parseNumber() : 0;
    if (accept(",") && accept("{"))
      parseList();
    expect("]");
  } else {
    operand.registers.push_back(parseValue(operand.number));
    if (accept("|")) {
      operand.kind = Operand::Kind::Vector;
      operand.registers.push_back(parseValue(unused));
    }
  }
  return operand;
}

void Parser::parseStatement() {
  Statement statement{.line = line, .text = token};
  if (accept("@")) {
    std::optional<int64_t> unused;
    statement.isGuardNegated = accept("!");
    statement.guard = parseValue(unused);
  }
  statement.opcode = next();
  if (accept(":")) {
    scopes.back().labels[statement.opcode] = std::ssize(function.statements);
    return;
  }
  if (statement.opcode.split('.').first == "bra") {
    scopes.back().branches.emplace_back(function.statements.size(), next());
    statement.operands.push_back({Operand::Kind::Label});
  } else if (token != ";") {
    do
      statement.operands.push_back(parseOperand());
    while (accept(","));
  }
  if (token == ";")
    statement.text = {
        statement.text.begin(),
        static_cast<size_t>(token.begin() - statement.text.begin())};
  expect(";");
  function.statements.push_back(std::move(statement));
}

void Parser::closeScope() {
  Scope scope = std::move(scopes.back());
  scopes.pop_back();
  for (auto [branch, label] : scope.branches) {
    if (scope.labels.contains(label))
      function.statements[branch].operands[0].number = scope.labels[label];
    else if (!scopes.empty())
      scopes.back().branches.emplace_back(branch, label);
    else
      fail("there is no label '" + label + "'");
  }
}

void Parser::parseBlock(int depth) {
  if (depth > 64)
    fail("the braces nest too deeply");
  scopes.emplace_back();
  while (!token.empty() && token != "}") {
    if (accept("{")) {
      parseBlock(depth + 1);
    } else if (accept(".reg")) {
      parseRegisters();
    } else if (accept(".local")) {
      parseVariable(function.localBytes);
      expect(";");
    } else if (token == ".loc" || token == ".pragma") {
      skipLine();
    } else if (token.starts_with(".")) {
      fail("the simulator does not know the directive " + token);
    } else {
      parseStatement();
    }
  }
  closeScope();
  expect("}");
}

} // namespace

llvm::Expected<Function> Function::parse(StringRef ptx, StringRef name) {
  Parser parser(ptx);
  parser.findEntry(name);
  if (parser.function.name.empty() && parser.error.empty())
    return llvm::createStringError("the PTX has no kernel '" + name + "'");
  parser.parseSignature();
  parser.parseBlock(0);
  if (!parser.error.empty())
    return llvm::createStringError(name + ", " + parser.error);
  return std::move(parser.function);
}

} // namespace mlir::qgemm::simulator
