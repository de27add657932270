// What a back end needs to know about a matmul kernel to schedule it.

#ifndef QGEMM_SCHEDULE_WORKLOAD_H
#define QGEMM_SCHEDULE_WORKLOAD_H

#include "qgemm/Schedule/Product.h"

namespace mlir::qgemm {

/// The rows `origin + i * step` of a product's weights.
struct WeightSlice {
  Operand weights;
  int64_t origin = 0, step = 1;
};

struct Workload {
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
  /// What each product takes. If there are none, each takes all of
  /// `product.rhs`.
  SmallVector<WeightSlice, 0> slices;
  /// How each tensor of the operands is stored. One that is missing has its
  /// side's layout if it is data, and is otherwise row-major.
  llvm::SmallDenseMap<Value, Layout> layouts{};
  /// Whether a tile may start at any row of the lhs, as a group's does.
  bool startsAtAnyRow = false;
  /// The K over which a row of each tensor of narrow scales or zero points
  /// fills 32 bits, or 0 if no such tensor is contiguous along K.
  int64_t scaleWordK = 0;
  /// If the K loop computes the lhs, the tensors that it reads in its place. A
  /// row or a column that is broadcast has a block.
  SmallVector<Grid, 0> lhsSources{};
  /// The ops that it then spends on each element.
  int64_t lhsOps = 0;
  /// Whether a row's bytes must not depend on the number of rows.
  bool isBatchInvariant = false;
  /// Whether a weight times its scale may round to 16 bits.
  bool mayRoundDecoding = false;
  bool mayAccumulateInF16 = false;
  /// Other kernels take the calls with fewer rows, or with more.
  int64_t leastRows = 0, mostRows = INT64_MAX;
};

} // namespace mlir::qgemm

#endif // QGEMM_SCHEDULE_WORKLOAD_H
