// What the arithmetic that made an index says about its low digits.

#ifndef QGEMM_SUPPORT_INDEXANALYSIS_H
#define QGEMM_SUPPORT_INDEXANALYSIS_H

#include "qgemm/Support/Emitter.h"

namespace mlir::qgemm {

/// Facts about `index mod modulus`, for an index that is not negative.
struct Residue {
  static Residue of(Value index, int64_t modulus);

  /// A divisor of the modulus that the index is a multiple of.
  int64_t multipleOf;
  int64_t largest;
};

inline bool isMultipleOf(Value index, int64_t divisor) {
  return Residue::of(index, divisor).largest == 0;
}

/// Whether `(index + offset) div divisor` is the sum of the two quotients.
inline bool addsWithoutCarry(Value index, int64_t offset, int64_t divisor) {
  return Residue::of(index, divisor).largest + offset % divisor < divisor;
}

/// Takes a sum apart into its varying terms and its constant.
std::pair<Value, int64_t> splitOffConstant(Emitter &b, Value index);

} // namespace mlir::qgemm

#endif // QGEMM_SUPPORT_INDEXANALYSIS_H
