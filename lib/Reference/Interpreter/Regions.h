// `qgemm.grouped` and `qgemm.batch`, which run a region several times.

#ifndef QGEMM_LIB_REFERENCE_INTERPRETER_REGIONS_H
#define QGEMM_LIB_REFERENCE_INTERPRETER_REGIONS_H

#include "Evaluator.h"

namespace mlir::qgemm::reference {

/// The part of an operand or a result that one turn of the region has.
struct Cut {
  /// For a Matrix, or for Bounds.
  template <typename Whole>
  Whole of(const Whole &whole) const {
    return whole.getLayer(layer).through({first, Window::whole().steps}, shape);
  }

  Value whole;
  Point shape;
  int64_t layer = 0;
  Point first = {0, 0};
};

/// One group's or one problem's run of the region.
struct Turn {
  /// For the region's arguments, and for what it yields.
  SmallVector<Cut, 2> inputs, results;
};

/// The rows of each group, as its first and its end. Fails on bad bounds.
llvm::Expected<SmallVector<Point>>
readGroups(GroupedOp op, const Matrix &bounds, int64_t rows);

/// The size that a GroupedOp calls R.
int64_t countRows(GroupedOp op, const Shapes &shapes);

/// Gives the op's results their first values, and lists the turns that write
/// them.
llvm::Expected<SmallVector<Turn, 0>> startTurns(Operation *op,
                                                Evaluator &evaluator);

/// Writes what a turn has yielded to its parts of the results.
void finishTurn(const Turn &turn, const Evaluator &inner,
                const Evaluator &outer);

/// Adds the sizes of the op's results to `shapes`.
llvm::Error inferRegion(Operation *op, Shapes &shapes);

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_INTERPRETER_REGIONS_H
