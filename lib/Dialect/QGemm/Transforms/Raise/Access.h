// Which element of a tensor a contraction reads at each (m, n, k), followed
// back through the ops that only move elements.

#ifndef QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_ACCESS_H
#define QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_ACCESS_H

#include "Index.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "qgemm/Dialect/QGemm/IR/QGemm.h"

namespace mlir::qgemm::raising {

/// A tensor, or a scalar in the body of a linalg op, and where it is read.
struct Place {
  Value value;
  Access access;
};

/// Some of the bits of a stored integer, such as one of a byte's two nibbles.
struct BitField {
  /// What the bits hold. Their width divides the integer's.
  Type element;
  /// Which field it is, from the lowest bits up.
  Index position;
  /// The bits of that number that are inverted, as when the high nibble is
  /// first.
  int64_t inverted = 0;
  /// What is subtracted from an integer field.
  int64_t zero = 0;
};

/// One way in which some numbers are stored.
struct Form : Place {
  Type getElementType() const {
    return field ? field->element : getElementTypeOrSelf(value);
  }

  /// How to read it, if it holds integers.
  Encoding encoding = Encoding::Signed;
  std::optional<BitField> field;
};

/// Where the same element is before the op that only moved it here. That leads
/// into the body of an elementwise linalg op, and out again to its inputs.
std::optional<Place> undoMove(const Place &place);

/// Where an operand of the elementwise op that gives `result` is read.
Place getOperand(const Place &result, unsigned number);

bool isReshape(Operation *op);
/// Carries an access across a reshape, to its result or else to its source.
std::optional<Access> crossReshape(Operation *op, const Access &access,
                                   bool toResult);

/// Whether `value` belongs to the body of a linalg op.
bool isInLoopBody(Value value);

} // namespace mlir::qgemm::raising

#endif // QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_ACCESS_H
