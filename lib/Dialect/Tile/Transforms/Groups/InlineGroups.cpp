// A row-local region gives each row the same result whichever rows are beside
// it. So it joins the function's graph as work on all rows, between markers
// that later tell each kernel which groups it is for.

#include "RowLocal.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Sizes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Limits.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_INLINEGROUPS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// Checks the sizes that the operands and results must agree on.
Value makeGroups(Emitter &b, GroupedOp op) {
  bool isMasked = op.getMasked();
  auto getSize = [&](Value tensor, unsigned axis) {
    return b.createOrFold<tensor::DimOp>(tensor, axis);
  };
  Value count = getSize(op.getBounds(), 0);
  Value rows = getSize(op.getInputs().front(), *op.getInputAxis(0) + isMasked);
  std::string name =
      describe(isMasked ? "the counts" : "the offsets", op.getBounds());
  require(b, "the length of " + name, count, b.index(1), b.index(kMaxGroups));
  if (isMasked)
    require(b, "the capacity of all groups together", b.mul(count, rows),
            b.index(0), b.index(kMaxSize));

  auto check = [&](const Twine &role, Value whole,
                   std::optional<unsigned> axis) {
    auto requireSize = [&](StringRef what, unsigned number, Value wanted) {
      // A result's dynamic sizes follow from the operands.
      if (whole.getDefiningOp() != op ||
          !cast<ShapedType>(whole.getType()).isDynamicDim(number))
        require(b, what + describe(role + " of qgemm.grouped", whole),
                getSize(whole, number), wanted, wanted);
    };
    if (!axis || isMasked)
      requireSize("the number of groups in ", 0, count);
    if (axis)
      requireSize(*axis == kRow ? "the row count of " : "the column count of ",
                  *axis + isMasked, rows);
  };
  for (auto [i, input] : llvm::enumerate(op.getInputs()))
    check("operand " + Twine(i + 1), input, op.getInputAxis(i));
  for (auto [i, result] : llvm::enumerate(op.getResults()))
    check("result " + Twine(i), result, op.getResultAxis(i));
  return b.make<GroupsOp>(name, op.getBounds(), count, rows, isMasked);
}

LogicalResult inlineGroups(GroupedOp op) {
  llvm::for_each(collect<FusedOp>(op), inlineRegion);
  // An expert's dequantize would otherwise need a kernel.
  absorbDequantizes(op);
  if (failed(checkRowLocal(op)))
    return failure();

  Emitter b(op);
  Value groups = makeGroups(b, op);
  Block *body = op.getBody();
  for (auto [slice, input] : llvm::zip(body->getArguments(), op.getInputs()))
    slice.replaceAllUsesWith(
        b.make<GroupEnterOp>(slice.getType(), groups, input));
  for (Operation &inner :
       llvm::make_early_inc_range(body->without_terminator()))
    inner.moveBefore(op);
  SmallVector<Value> results;
  for (auto [i, slice] : llvm::enumerate(body->getTerminator()->getOperands()))
    results.push_back(b.make<GroupExitOp>(op.getResult(i).getType(), groups,
                                          slice, op.getResultAxis(i) == kColumn,
                                          !op.getLeaveRest()));
  replaceOp(op, results);
  return success();
}

struct InlineGroups : impl::InlineGroupsBase<InlineGroups> {
  void runOnOperation() override {
    // From the outside in, so that a nested region is refused.
    SmallVector<GroupedOp> regions;
    getOperation().walk<WalkOrder::PreOrder>(
        [&](GroupedOp op) { regions.push_back(op); });
    for (GroupedOp op : regions)
      if (failed(inlineGroups(op)))
        return signalPassFailure();
    if (!regions.empty())
      eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
