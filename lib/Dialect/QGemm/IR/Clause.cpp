// The parts of the operand clause.

#include "qgemm/Dialect/QGemm/IR/QGemm.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::qgemm;

bool qgemm::isDataType(Type type) {
  return type.isSignlessInteger(2) || type.isSignlessInteger(4) ||
         type.isSignlessInteger(8) ||
         isa<Float4E2M1FNType, Float6E2M3FNType, Float6E3M2FNType,
             Float8E4M3FNType, Float8E5M2Type, Float8E4M3FNUZType,
             Float8E5M2FNUZType, Float16Type, BFloat16Type, Float32Type>(type);
}

bool qgemm::isScaleType(Type type) {
  return isa<Float32Type, Float16Type, BFloat16Type, Float8E4M3FNType,
             Float8E8M0FNUType>(type);
}

bool qgemm::isStorableType(Type type) {
  return isDataType(type) || isScaleType(type) || type.isSignlessInteger(1);
}

StringRef qgemm::describeGrid(StringRef keyword) {
  return llvm::StringSwitch<StringRef>(keyword)
      .Case("high", "the high-bit tensor")
      .Case("zero", "the zero-point tensor")
      .Case("min", "the tensor of minimums")
      .Default("the scale tensor");
}

Operand::Operand(Value data, ValueRange grids, ClauseAttr clause)
    : data(data), encoding(clause.getEncoding()), table(clause.getTable()),
      constantZero(clause.getConstantZero()),
      origin{clause.getOriginRow(), clause.getOriginColumn()} {
  DenseI64ArrayAttr marked = clause.getUnsignedGrids();
  int64_t position = 0;
  auto take = [&](Attribute block) -> Grid {
    bool isUnsigned =
        marked && llvm::is_contained(marked.asArrayRef(), position);
    return {grids[position++], cast<BlockAttr>(block),
            isUnsigned ? Encoding::Unsigned : Encoding::Signed};
  };
  if (clause.getHasHighBits())
    highBits = take(BlockAttr::get(clause.getContext(), 1, 1));
  if (BlockAttr block = clause.getZeroBlock())
    zeros = take(block);
  if (ArrayAttr blocks = clause.getScaleBlocks())
    for (Attribute block : blocks)
      scales.push_back(take(block));
  if (ArrayAttr blocks = clause.getMinimumBlocks())
    for (Attribute block : blocks)
      minimums.push_back(take(block));
}

Type Operand::getElementType() const { return getElementTypeOrSelf(data); }

bool Operand::isScaledData() const {
  return !highBits && !table && minimums.empty();
}

bool Operand::isPlain() const {
  return isScaledData() && encoding == Encoding::Signed && constantZero == 0 &&
         !zeros && scales.empty();
}

void Operand::updateGrids(function_ref<void(StringRef, Grid &)> visit) {
  if (highBits)
    visit("high", *highBits);
  if (zeros)
    visit("zero", *zeros);
  for (Grid &level : scales)
    visit("scale", level);
  for (Grid &level : minimums)
    visit("min", level);
}

void Operand::forEachGrid(
    function_ref<void(StringRef, const Grid &)> visit) const {
  Operand(*this).updateGrids(visit);
}

SmallVector<Value> Operand::getGrids() const {
  SmallVector<Value> grids;
  forEachGrid(
      [&](StringRef, const Grid &grid) { grids.push_back(grid.values); });
  return grids;
}

static ArrayAttr getBlocks(MLIRContext *context, ArrayRef<Grid> levels) {
  auto blocks = llvm::map_to_vector(
      levels, [](const Grid &level) -> Attribute { return level.block; });
  return blocks.empty() ? ArrayAttr() : ArrayAttr::get(context, blocks);
}

ClauseAttr Operand::getClause() const {
  MLIRContext *context = data.getContext();
  SmallVector<int64_t> marked;
  int64_t position = 0;
  forEachGrid([&](StringRef, const Grid &grid) {
    if (grid.encoding == Encoding::Unsigned)
      marked.push_back(position);
    ++position;
  });
  return ClauseAttr::get(
      context, encoding, constantZero, zeros ? zeros->block : BlockAttr(),
      getBlocks(context, scales), origin[kRow], origin[kColumn],
      highBits.has_value(), table, getBlocks(context, minimums),
      marked.empty() ? DenseI64ArrayAttr()
                     : DenseI64ArrayAttr::get(context, marked));
}
