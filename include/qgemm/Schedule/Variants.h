// A matmul compiles to several kernels, and each call chooses among them by its
// number of rows and its alignment.

#ifndef QGEMM_SCHEDULE_VARIANTS_H
#define QGEMM_SCHEDULE_VARIANTS_H

#include "qgemm/Schedule/Schedule.h"

namespace mlir::qgemm {

/// Below 2 to this power, 2^30 products with the largest narrow element, which
/// is under 2^16, add up to a finite f32.
inline constexpr int kBoundedExponent = 80;

/// A schedule, and the calls that it is for.
struct Variant {
  Schedule schedule;
  /// The most rows, or 0 for any number.
  int64_t maxRows = 0;
  /// Whether every finite activation must be below 2^kBoundedExponent.
  bool needsBoundedLhs = false;
  /// Whether `maxRows` is for all groups together, and not for their mean.
  bool countsAllGroups = false;

  bool takes(int64_t rows) const { return !maxRows || rows <= maxRows; }
  /// Whether rows of both operands, and of results that are stored in bulk,
  /// must start on 16-byte boundaries.
  bool needsAlignment() const {
    return schedule.copy == CopyMethod::Async ||
           schedule.copy == CopyMethod::Bulk ||
           schedule.store == CopyMethod::Bulk;
  }
  /// Whether some calls with few enough rows cannot take it.
  bool isConditional() const { return needsAlignment() || needsBoundedLhs; }
};

/// A call takes the first that fits it. The last fits every call. A schedule
/// may come more than once.
using Variants = llvm::SmallVector<Variant>;

/// The schedule that a call with that many rows takes if it meets every
/// condition.
const Schedule &findSchedule(const Variants &variants, int64_t rows);

/// Gives `winner` the calls with `minRows` up to its own most rows. Every other
/// call keeps the schedule that it had.
Variants splice(const Variants &variants, const Variant &winner,
                int64_t minRows);

} // namespace mlir::qgemm

#endif // QGEMM_SCHEDULE_VARIANTS_H
