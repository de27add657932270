// The syntax of a kernel in PTX.

#ifndef QGEMM_LIB_SIMULATOR_PARSER_H
#define QGEMM_LIB_SIMULATOR_PARSER_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <map>
#include <vector>

namespace mlir::qgemm::simulator {

using llvm::ArrayRef;
using llvm::MutableArrayRef;
using llvm::SmallVector;
using llvm::StringRef;
using llvm::Twine;

/// An index into a warp's registers. Each constant, symbol and special register
/// gets one too, so that instructions read every operand alike.
using Register = uint32_t;
/// It takes what is written to `_`.
inline constexpr Register kSink = 0;
/// It has every bit set.
inline constexpr Register kAllOnes = 1;

/// Where a block's dynamic shared memory starts, as on an H100.
inline constexpr uint32_t kSharedStart = 1024;

struct Operand {
  /// A vector is `{a, b}` or `a|b`, and an address `[a+4]` or `[a, {b, c}]`.
  enum class Kind : uint8_t { Value, Vector, Address, Label };

  Kind kind = Kind::Value;
  SmallVector<Register, 4> registers;
  /// A constant's bits, an address's offset, or the statement at a label.
  std::optional<int64_t> number;
};

struct Statement {
  /// The line of `.entry` is 1.
  int line;
  StringRef text, opcode;
  Register guard = kAllOnes;
  bool isGuardNegated = false;
  std::vector<Operand> operands;
};

struct Function {
  /// Its text points into `ptx`.
  static llvm::Expected<Function> parse(StringRef ptx, StringRef name);

  std::string name;
  /// The number of `.target`, as 90.
  unsigned architecture = 0;
  std::vector<uint32_t> parameterOffsets, parameterSizes;
  uint32_t parameterBytes = 0, localBytes = 0;
  /// From `.maxntid`, `.reqntid` and `.reqnctapercluster`.
  unsigned maxThreads = 1024, requiredThreads = 0, clusterSize = 1;

  std::vector<Statement> statements;
  Register registerCount = 2;
  std::map<uint64_t, Register> constants = {{~0ULL, kAllOnes}};
  std::map<StringRef, Register> specialRegisters;
};

} // namespace mlir::qgemm::simulator

#endif // QGEMM_LIB_SIMULATOR_PARSER_H
