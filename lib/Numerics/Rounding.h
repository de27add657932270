#ifndef QGEMM_LIB_NUMERICS_ROUNDING_H
#define QGEMM_LIB_NUMERICS_ROUNDING_H

#include "qgemm/Numerics/Numerics.h"

namespace mlir::qgemm {

/// An f32 of magnitude under 2^22 to the nearest i32.
Value roundToInteger(Emitter &b, Value value, Rounding rounding);

} // namespace mlir::qgemm

#endif // QGEMM_LIB_NUMERICS_ROUNDING_H
