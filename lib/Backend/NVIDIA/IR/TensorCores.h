// What NVIDIA's tensor-core instructions have in common.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_IR_TENSORCORES_H
#define QGEMM_LIB_BACKEND_NVIDIA_IR_TENSORCORES_H

#include "../Architectures.h"
#include "Dialect.h"

namespace mlir::qgemm::tile::nvidia {

/// The fragments of the PTX ISA, where each element takes `bits` of a register.
InstructionInfo describeTensorCore(int64_t columns, Type lhs, Type rhs,
                                   Type sum, int64_t bits);

/// Checks that the tensor cores multiply these types into that accumulator.
LogicalResult verifyTensorCore(function_ref<InFlightDiagnostic()> emitError,
                               Type lhs, Type rhs, Type accumulator);

/// The same registers, which LLVM must have computed by here, and must not use
/// before.
Value pin(Emitter &b, Value registers);

/// As `.e4m3`.
StringRef spellForPtx(Type element);

/// A fragment as 32-bit registers.
SmallVector<Value> getRegisters(Emitter &b, Value fragment);

/// An instruction whose first operand is accumulators that it updates. They are
/// written as assembly, since upstream's ops lack FP8 `mma.sync` and `wgmma`
/// from registers.
class Assembly {
public:
  /// `accumulators` is a struct, and so is the result.
  Assembly(Emitter &b, const Twine &opcode, Value accumulators);

  /// Adds an operand in braces.
  Assembly &add(ArrayRef<Value> registers);
  Assembly &addScalar(Value value);
  Assembly &addText(const Twine &operands);
  Value emit(StringRef prologue = "");

private:
  std::string name(Value value);

  Emitter &b;
  Type result;
  std::string text;
  SmallVector<std::string> constraints;
  SmallVector<Value> inputs;
};

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_IR_TENSORCORES_H
