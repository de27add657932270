// Compares one result with what it should be.

#ifndef QGEMM_LIB_REFERENCE_CHECKER_COMPARE_H
#define QGEMM_LIB_REFERENCE_CHECKER_COMPARE_H

#include "Estimate.h"

namespace mlir::qgemm::reference {

enum class Nans : uint8_t { AllEqual, ByBits };

Comparison compareBits(const Matrix &found, const Matrix &wanted, Nans nans);
Comparison compareWithin(const Matrix &found, const Matrix &ideal,
                         const Estimate &wanted, Nans nans);

/// Adds the verdict on another part of the same result.
void merge(Comparison &whole, const Comparison &part);

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_CHECKER_COMPARE_H
