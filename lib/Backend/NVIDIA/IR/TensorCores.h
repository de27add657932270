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

/// The same for an instruction, named `name`, that applies block scales.
LogicalResult verifyBlockScale(function_ref<InFlightDiagnostic()> emitError,
                               StringRef name, Type lhs, Type rhs,
                               int64_t block);

/// Only then does such an instruction take them packed. Any other element has a
/// byte of its own.
inline bool areBothFp4(Type lhs, Type rhs) {
  return isa<Float4E2M1FNType>(lhs) && lhs == rhs;
}

/// As `mxf4.block_scale.scale_vec::2X`.
std::string spellBlockScale(Type lhs, Type rhs, int64_t block);

/// For words of four E4M3 scales, which the instructions take to have no sign.
/// A NaN is better than a wrong sign.
Value replaceNegativeScales(Emitter &b, Value words);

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
