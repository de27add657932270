// Heuristics that choose schedules, and the checks on what a target can run.

#ifndef QGEMM_SCHEDULE_SELECT_H
#define QGEMM_SCHEDULE_SELECT_H

#include "qgemm/Schedule/Product.h"
#include "qgemm/Schedule/Schedule.h"
#include "qgemm/Target/Target.h"

namespace mlir::qgemm {

/// A CPU lane holds one 32-bit accumulator, and multiplies this many bytes.
inline constexpr int64_t kBytesPerLane = 4;
/// The vectors across a panel of prepacked weights.
inline constexpr int64_t kPanelVectors = 4;

inline int64_t getLanes(const Target &target) {
  return target.vectorBytes / kBytesPerLane;
}

/// A schedule, and the calls that it is for.
struct Variant {
  Schedule schedule;
  /// The most rows, or 0 for any number.
  int64_t maxRows = 0;
  /// Whether rows of both operands, and of results that TMA stores, must start
  /// on 16-byte boundaries.
  bool needsAlignment() const {
    return schedule.copy == CopyMethod::Async ||
           schedule.copy == CopyMethod::Tma ||
           schedule.store == CopyMethod::Tma;
  }
};

/// A call takes the first that fits it. The last fits every call. A schedule
/// may come more than once.
using Variants = SmallVector<Variant>;

/// What a kernel with a product must do.
struct Work {
  Product product;
  /// Of the result, which may be a slice of the product. It may be dynamic.
  int64_t columns;
  /// Whether there is a second product like it, with the same lhs.
  bool isGated = false;
  /// The length of the blocks that the epilogue finds scales for, or 1.
  int64_t block = 1;
  /// Whether it writes elements that are narrower than a byte.
  bool packs = false;
  /// Whether it reads an operand as large as the result, such as a residual.
  bool readsMatrix = false;
  /// How the operands are stored.
  Layout lhsLayout = Layout::rowMajor(), rhsLayout = Layout::rowMajor();
  /// Whether its rows fall into groups, whose sizes only the kernel reads.
  bool isGrouped = false;
  /// The bits of each result that is row-major and as large as the product.
  SmallVector<int64_t, 2> resultBits;
  /// Whether the rows of those are whole multiples of 16 bytes.
  bool hasAlignedResults = false;
  /// How many rows of the weights are copied for each one that it takes.
  int64_t rowStep = 1;
  /// The K over which a row of each narrow grid fills 32 bits, or 0 if no such
  /// grid runs along K.
  int64_t wordDepth = 0;
  /// Whether a row's bytes must not depend on the number of rows.
  bool isBatchInvariant = false;
  /// Whether a weight times its scale may round to 16 bits.
  bool mayRoundDecoding = false;
  bool maySumInF16 = false;
};

/// `hint` is a user's schedule, whole or in part, or is empty.
llvm::Expected<Variants> selectForCpu(const Work &work, const Target &target,
                                      StringRef hint);
llvm::Expected<Variants> selectForGpu(const Work &work, const Target &target,
                                      StringRef hint);

/// The GPU schedules worth trying on that many rows, from the most promising.
SmallVector<Schedule, 0> listCandidates(const Work &work, const Target &target,
                                        int64_t rows);

/// For elementwise work that is written to storage of `layout`, and that finds
/// scales for runs of `block` if that is over 1.
llvm::Expected<Schedule> selectForMap(const Layout &layout,
                                      unsigned elementBits, int64_t block,
                                      const Target &target);

/// For reducing runs of `length` along rows. A length of 0 is the whole row.
Schedule selectForReduction(int64_t length, const Target &target);

/// The shape of about `elements` neighbours in storage, in whole bytes.
std::optional<Point> findStorageRun(const Layout &layout, unsigned elementBits,
                                    int64_t elements);

} // namespace mlir::qgemm

#endif // QGEMM_SCHEDULE_SELECT_H
