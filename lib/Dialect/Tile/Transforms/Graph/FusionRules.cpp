#include "FusionRules.h"

#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

bool tile::fitsInTile(FindScaleOp find) {
  BlockAttr block = find.getBlock();
  return block.getRows() == 1 && find.getRule() != ScaleRule::Mean &&
         llvm::is_contained({16, 32, 64, 128}, block.getColumns());
}

static bool isScale(const Group &group, Value value) {
  return isMember(group, value) && value.getDefiningOp<FindScaleOp>();
}

bool tile::areSiblings(MatmulOp first, MatmulOp second) {
  Operand lhs = first.getLhsOperand(), other = second.getLhsOperand();
  auto getTypes = [](const Operand &side) {
    auto types =
        llvm::map_to_vector(side.getGrids(), std::mem_fn(&Value::getType));
    types.push_back(side.data.getType());
    return types;
  };
  return lhs.data == other.data && lhs.getGrids() == other.getGrids() &&
         first.getLhsClause() == second.getLhsClause() &&
         first.getRhsClause() == second.getRhsClause() &&
         getTypes(first.getRhsOperand()) == getTypes(second.getRhsOperand());
}

static Reason whyNotPacked(const Group &group, PackOp pack) {
  Layout layout = pack.getStorageLayout();
  int64_t word =
      layout.packing.resolve(getElementBits(pack.getInput().getType())).count;
  if (isScale(group, pack.getInput()) ||
      (layout == Layout::rowMajor().transposed() && word == 1) ||
      (layout.digits == Layout::rowMajor().digits && 8 % word == 0))
    return std::nullopt;
  return "its layout's words or order do not follow a tile's rows";
}

static Reason whyNotScaled(const Group &group, FindScaleOp find) {
  if (!fitsInTile(find))
    return "only the largest magnitude of a block of 1x16, 1x32, 1x64 or 1x128 "
           "is found within a tile";
  for (Operation *op : group)
    if (auto other = dyn_cast<FindScaleOp>(op);
        other && other.getBlock() != find.getBlock())
      return "the kernel finds scales for blocks of another size";
  return std::nullopt;
}

/// Whether an operand that the group computes is needed only within a tile.
static Reason whyNotLocal(const Group &group, OpOperand &use) {
  Operation *op = use.getOwner();
  if (use.get().getDefiningOp<PackOp>())
    return "it reads packed storage";
  auto find = use.get().getDefiningOp<FindScaleOp>();
  if (isa<QuantizeOp, DequantizeOp, FindScaleOp>(op) &&
      use.getOperandNumber() != 0) {
    auto clause = op->getAttrOfType<ClauseAttr>("clause");
    if (!clause || !find)
      return "its scales are not found from blocks of the tile";
    Operand operand(nullptr, op->getOperands().drop_front(), clause);
    bool matches =
        operand.origin == Point{0, 0} &&
        llvm::all_of(operand.scales, [&](const Grid &scale) {
          return scale.values != find || scale.block == find.getBlock();
        });
    return matches ? Reason()
                   : "it applies scales to other blocks than they are of";
  }
  if (find && !isa<PackOp>(op))
    return "it computes on scales";
  if (getFollowedAxes(use) != decltype(getFollowedAxes(use)){kRow, kColumn})
    return "it broadcasts a value of the tile";
  return std::nullopt;
}

Reason tile::whyNotInTile(const Group &group, Operation *op) {
  if (isa<MatmulOp>(op))
    return "a product reads its operands from memory";
  if (op->getNumResults() == 1 &&
      findGroups(op->getResult(0)) != findGroups(group.front()->getResult(0)))
    return "it is computed for each group of rows, and the kernel is not";
  Reason reason;
  if (auto pack = dyn_cast<PackOp>(op))
    reason = whyNotPacked(group, pack);
  else if (auto find = dyn_cast<FindScaleOp>(op))
    reason = whyNotScaled(group, find);
  else if (!isMap(op))
    reason = "it is not elementwise";
  else if (isa<tensor::ExtractSliceOp>(op) &&
           llvm::any_of(group, llvm::IsaPred<FindScaleOp>))
    reason = "it slices after scales are found";
  for (OpOperand &use : op->getOpOperands())
    if (!reason && isMember(group, use.get()))
      reason = whyNotLocal(group, use);
  return reason;
}
