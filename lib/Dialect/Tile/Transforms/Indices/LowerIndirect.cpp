// Splits each read of an indirect view into one read for each of its rows, from
// the matrix behind the view.
//
//   qtile.read %indirect[%i, %j] [r mod 2, c mod 8]
//     =>
//   qtile.read %matrix[indices[%i], %j] [c mod 8]
//   qtile.read %matrix[indices[%i + 1], %j] [c mod 8]

#include "qgemm/Dialect/Tile/Transforms/Evaluator.h"
#include "qgemm/Dialect/Tile/Transforms/Indices.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_LOWERINDIRECT
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

void readRowByRow(Emitter &b, ReadOp op) {
  ViewPosition place = op.getPosition();
  if (!place.view.getData().getDefiningOp<IndirectOp>())
    return;
  Layout fragment = op.getFragment().getLayout();
  Layout rows = fragment.without(kColumn), along = fragment.without(kRow);
  auto parts = llvm::map_to_vector(rows.getPoints(), [&](Point start) -> Value {
    ViewPosition row = place;
    row.position[kRow] = b.add(place.position[kRow], start[kRow]);
    return b.make<ReadOp>(lookUpRow(b, row), along);
  });
  llvm::append_range(rows.digits, along.digits);
  replaceOp(op, reorder(b, b.concat(parts), rows, fragment));
}

struct LowerIndirect : impl::LowerIndirectBase<LowerIndirect> {
  void runOnOperation() override {
    if (collect<IndirectOp>(getOperation()).empty())
      return;
    lowerEach<ReadOp>(getOperation(), readRowByRow);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
