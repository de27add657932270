// Evaluates `arith` ops and reads constants at compile time. A number is its
// bits, with zeros above them.

#ifndef QGEMM_SUPPORT_SCALARS_H
#define QGEMM_SUPPORT_SCALARS_H

#include "mlir/IR/Operation.h"

namespace mlir::qgemm {

/// The width of a scalar or of a tensor's elements, with 64 for `index`. It is
/// 0 unless that is a number of up to 64 bits.
unsigned getScalarBits(Type type);

/// The bytes that a number of `bits` takes in memory.
inline unsigned getScalarBytes(unsigned bits) {
  return llvm::PowerOf2Ceil(llvm::divideCeil(bits, 8));
}

/// Gives nothing where the op's result is poison or undefined.
using ScalarFunction =
    std::function<std::optional<uint64_t>(ArrayRef<uint64_t> operands)>;

/// What `op` does to one element. Null unless it is a common `arith` op.
ScalarFunction getScalarFunction(Operation *op);

/// The elements of a constant, in row-major order.
class ConstantData {
public:
  /// Nothing unless `attribute` is a number, or holds dense numbers.
  static std::optional<ConstantData> read(Attribute attribute);

  uint64_t operator[](int64_t index) const;
  /// Each element takes getScalarBytes().
  std::vector<char> getBytes(int64_t count) const;

private:
  ArrayRef<char> bytes;
  unsigned bits = 0;
  std::optional<uint64_t> splat;
};

/// The inverse of ConstantData::getBytes().
DenseElementsAttr makeConstant(ShapedType type, ArrayRef<char> bytes);

} // namespace mlir::qgemm

#endif // QGEMM_SUPPORT_SCALARS_H
