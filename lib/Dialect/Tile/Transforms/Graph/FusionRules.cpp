#include "FusionRules.h"

#include "qgemm/Dialect/Tile/Transforms/Batches.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Rows.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Limits.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

bool tile::fitsInTile(FindScaleOp find) {
  BlockAttr block = find.getBlock();
  return block.getRows() == 1 && find.getRule() != ScaleRule::Mean &&
         llvm::is_contained({16, 32, 64, 128}, block.getColumns());
}

bool tile::startsGroup(Operation *op) {
  if (needsWholeRows(op))
    return hasShortRows(op->getOperand(0));
  auto find = dyn_cast<FindScaleOp>(op);
  return isa<MatmulOp, HadamardOp>(op) || (find && fitsInTile(find));
}

bool tile::holdsWholeRows(const Group &group) {
  return llvm::any_of(group, needsWholeRows);
}

/// Whether its tiles hold nothing but rows, and lie along those.
static bool followsRows(const Group &group) {
  return holdsWholeRows(group) ||
         llvm::any_of(group, llvm::IsaPred<HadamardOp>);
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
      (layout == Layout::rowMajor().transposed() && word == 1 &&
       !followsRows(group)) ||
      (layout.digits == Layout::rowMajor().digits && 8 % word == 0))
    return std::nullopt;
  return "its layout's words or order do not follow a tile's rows";
}

static Reason whyNotScaled(const Group &group, FindScaleOp find) {
  if (hasProduct(group) ? !fitsInTile(find) : !startsGroup(find))
    return "only the largest magnitude of a block of 1x16, 1x32, 1x64 or 1x128 "
           "is found within a tile";
  for (Operation *op : group)
    if (auto other = dyn_cast<FindScaleOp>(op);
        other && other.getBlock() != find.getBlock())
      return "the kernel finds scales for blocks of another size";
  return std::nullopt;
}

/// Whether an operand that the group computes is needed only within a tile.
static Reason whyNotLocalUse(const Group &group, OpOperand &use) {
  Operation *op = use.getOwner();
  if (use.get().getDefiningOp<PackOp>())
    return "it reads packed storage";
  if (use.get().getDefiningOp<tensor::ConcatOp>())
    return "it reads a concatenation";
  if (gathers(op))
    return "it gathers from memory";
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
  auto [forRows, forColumns] = getFollowedAxes(use);
  bool isRowStatistic =
      holdsWholeRows(group) && getShape(use.get())[kColumn] == 1;
  if (forRows != kRow || (forColumns != kColumn && !isRowStatistic))
    return "it broadcasts a value of the tile";
  return std::nullopt;
}

Reason tile::whyNotLocal(const Group &group, Operation *op) {
  for (OpOperand &use : op->getOpOperands())
    if (isMember(group, use.get()))
      if (Reason reason = whyNotLocalUse(group, use))
        return reason;
  return std::nullopt;
}

static Reason whyNotSideBySide(const Group &group, tensor::ConcatOp concat) {
  // A kernel's tensors are limited.
  constexpr size_t kMostOperands = 8;
  if (whyNotConcat(concat) || concat.getInputs().size() > kMostOperands ||
      !llvm::all_of(concat.getInputs(),
                    [&](Value input) { return isMember(group, input); }))
    return "it joins more than what the kernel computes";
  return std::nullopt;
}

/// For an op that would bring whole rows, or blocks of them, into a kernel.
static Reason whyNotAlongRows(const Group &group, Operation *op) {
  if (hasProduct(group))
    return "it needs more of a row than a product's thread holds";
  if (!startsGroup(op))
    return "its rows are not of a static length up to " +
           std::to_string(kMaxRowLength);
  return std::nullopt;
}

Reason tile::whyNotTogether(const Group &group, Operation *added) {
  if (hasProduct(group))
    return std::nullopt;
  for (Operation *op : group) {
    Reason reason;
    if (auto find = dyn_cast<FindScaleOp>(op))
      reason = whyNotScaled(group, find);
    else if (auto pack = dyn_cast<PackOp>(op))
      reason = whyNotPacked(group, pack);
    if (reason)
      return reason;
  }
  auto fits = [](Operation *op) {
    return isa<PackOp, tensor::ConcatOp>(op) ||
           hasShortRows(getDomain(op->getResult(0)));
  };
  if (holdsWholeRows(group) && !llvm::all_of(group, fits))
    return "its rows are too long to be held whole";
  // Each keeps a copy of the rows, on a CPU's stack or in a GPU's registers.
  constexpr int64_t kMostElements = 6 * kMaxRowLength;
  int64_t longest = 0, copies = llvm::count_if(group, startsGroup);
  for (Operation *op : llvm::make_filter_range(group, startsGroup))
    longest = std::max(longest, getShape(op->getOperand(0))[kColumn]);
  if (holdsWholeRows(group) && copies * longest > kMostElements)
    return "the kernel holds too many long rows already";
  Value first = group.front()->getResult(0);
  for (Operation *op : group)
    if ((op == added || startsGroup(op)) &&
        (findGroups(op->getResult(0)) != findGroups(first) ||
         countProblems(op->getResult(0)) != countProblems(first)))
      return "it is not computed for the same groups or problems as the kernel";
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
  else if (needsWholeRows(op) || isa<HadamardOp>(op))
    reason = whyNotAlongRows(group, op);
  else if (auto concat = dyn_cast<tensor::ConcatOp>(op))
    reason = whyNotSideBySide(group, concat);
  else if (!isMap(op))
    reason = "it is not elementwise";
  else if (isa<tensor::ExtractSliceOp>(op) &&
           llvm::any_of(group, llvm::IsaPred<FindScaleOp>))
    reason = "it slices after scales are found";
  else if (isa<tensor::ExtractSliceOp>(op) &&
           llvm::any_of(group, llvm::IsaPred<HadamardOp>))
    reason = "it slices after a transform";
  return reason ? reason : whyNotLocal(group, op);
}
