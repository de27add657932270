// Which products the reference sums as an H100 does, and in what order.
// docs/formats.md states the model.

#ifndef QGEMM_REFERENCE_HOPPER_H
#define QGEMM_REFERENCE_HOPPER_H

#include "qgemm/Dialect/QGemm/IR/QGemm.h"
#include "llvm/Support/Error.h"

namespace mlir::qgemm::reference {

/// The target whose rounding is modelled, and the reference that models it.
inline constexpr StringLiteral kHopperTarget = "sm_90a",
                               kHopperReference = "reference:sm_90a";

/// What decides which tiles stream-K cuts along K, and where.
struct StreamK {
  /// Where each part of a tile ends, in stages. `corner` is its first element
  /// in a result of `shape`.
  SmallVector<int64_t> findCuts(Point shape, Point corner,
                                int64_t stages) const;

  int64_t blocks;
  Point tile;
  int64_t band, cluster;
};

/// All that a schedule has to say about a product's bits.
struct Summation {
  /// The K that the tensor core sums from zero.
  int64_t step;
  /// K is padded to whole stages of this length.
  int64_t stage;
  /// The stages are dealt to this many parts, which are summed apart.
  int64_t parts;
  /// If there is one, it gives each tile its own parts.
  std::optional<StreamK> streamK;
};

class HopperSums {
public:
  /// For each product in `function`, under `schedule`, or under its own
  /// `qgemm.schedule` if that is empty.
  static llvm::Expected<HopperSums> plan(Operation *function,
                                         StringRef schedule);

  /// Models the product, or lists it as a gap. Fails on a bad schedule.
  llvm::Error add(MatmulOp op, StringRef schedule);
  void addGap(MatmulOp op, const Twine &reason);

  /// Null unless `op` is a product that is modelled.
  const Summation *find(Operation *op) const;
  /// A sentence for each product whose bits are not promised.
  ArrayRef<std::string> getGaps() const { return gaps; }

private:
  DenseMap<Operation *, Summation> summations;
  SmallVector<std::string, 0> gaps;
};

} // namespace mlir::qgemm::reference

#endif // QGEMM_REFERENCE_HOPPER_H
