// Which types a tensor core can multiply a product in, without rounding.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_OPERANDTYPES_H
#define QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_OPERANDTYPES_H

#include "qgemm/Schedule/Product.h"
#include "qgemm/Schedule/Schedule.h"

namespace mlir::qgemm::tile::nvidia {

/// The element that the schedule's instruction takes for one side.
Type getOperandType(const Schedule &schedule, const Operand &side);

/// Whether the weights have minimums that multiply a step's row sums, rather
/// than going into decoding with all the scales.
bool sumsMinimumsApart(const Schedule &schedule, const Operand &weights);

/// `side` with only the scales and minimums that `schedule` puts into decoding.
Operand getDecodedPart(const Schedule &schedule, Operand side, bool isRhs);

/// Whether `type` holds every value of `side`, with its scales applied.
bool isExactIn(const Operand &side, Type type);

/// Whether E5M2 holds every code of `side` times its scale.
bool foldsIntoFp8(const Operand &side);

/// How many bf16 terms add up to any value of `side`.
int64_t countTerms(const Operand &side);

/// The largest magnitude of data less its zero point.
double getLargestCode(const Operand &side);

/// The block of K with which `mma.block_scale` takes the product as it is, or
/// 0 if it does not.
int64_t getNativeScaleBlock(const Product &product);

bool hasIntegerScales(const Operand &side);

/// Whether a scale differs both along K and from row to row.
bool scalesEachRow(const Operand &side);

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_OPERANDTYPES_H
