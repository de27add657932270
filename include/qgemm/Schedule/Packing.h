// The form in which a target reads weights fastest.

#ifndef QGEMM_SCHEDULE_PACKING_H
#define QGEMM_SCHEDULE_PACKING_H

#include "qgemm/Dialect/QGemm/IR/QGemm.h"
#include "qgemm/Target/Target.h"

namespace mlir::qgemm {

/// The instruction steps that one vector of 2-bit weights feeds.
inline constexpr int64_t kStepsPerLoad = 4;

/// Panels of `rows` rows, in which the `depth` values of a row that one lane
/// multiplies lie together. Elements under a byte are interleaved, so that one
/// shift and one mask of a loaded vector give an instruction's operand.
Layout getPanelLayout(int64_t rows, int64_t depth, unsigned elementBits);

struct PackedForm {
  Layout layout;
  /// These differ from the original's only for ternary data.
  Encoding encoding;
  int64_t constantZero;
};

/// Nothing if the plain layout is the best.
std::optional<PackedForm> getPackedForm(const Target &target, Type element,
                                        Encoding encoding);

} // namespace mlir::qgemm

#endif // QGEMM_SCHEDULE_PACKING_H
