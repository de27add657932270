#include "qgemm/Backend/Generic/DecodingTable.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::generic;

/// Applies `op` to a table of its first operand, if the others are constants.
static DenseElementsAttr applyToTable(Emitter &b, Operation *op,
                                      DenseElementsAttr table) {
  if (!op->hasTrait<OpTrait::Elementwise>() || op->getNumResults() != 1)
    return {};
  ShapedType type = table.getType();
  SmallVector<Attribute> operands = {table};
  for (Value operand : op->getOperands().drop_front()) {
    SplatElementsAttr splat;
    if (!matchPattern(operand, m_Constant(&splat)))
      return {};
    operands.push_back(splat.resizeSplat(type.clone(splat.getElementType())));
  }
  Operation *copy = b.clone(*op);
  copy->getResult(0).setType(
      type.clone(getElementTypeOrSelf(op->getResult(0))));
  SmallVector<OpFoldResult> results;
  bool isFolded = succeeded(copy->fold(operands, results)) && !results.empty();
  copy->erase();
  return isFolded ? dyn_cast_if_present<DenseElementsAttr>(
                        dyn_cast<Attribute>(results.front()))
                  : nullptr;
}

/// Follows `codes` for as long as the result depends on nothing else.
static DecodingTable tabulate(Emitter &b, Value codes) {
  Type element = getElementTypeOrSelf(codes);
  unsigned bits = getElementBits(element);
  auto all = llvm::map_to_vector(
      llvm::seq(DecodingTable::kEntries),
      [&](int64_t code) { return APInt(bits, code % (1 << bits)); });
  DenseElementsAttr table =
      DenseElementsAttr::get(
          VectorType::get(DecodingTable::kEntries, b.getIntegerType(bits)), all)
          .bitcast(element);
  Value value = codes;
  while (value.hasOneUse() && value.use_begin()->getOperandNumber() == 0) {
    Operation *user = *value.user_begin();
    DenseElementsAttr next = applyToTable(b, user, table);
    if (!next)
      break;
    table = next;
    value = user->getResult(0);
  }
  table = table.bitcast(b.getIntegerType(getElementBits(value.getType())));
  return {b.bitcast(codes, b.getIntegerType(bits)), value,
          llvm::map_to_vector(table.getValues<APInt>(),
                              std::mem_fn(&APInt::getSExtValue))};
}

bool DecodingTable::isMask() const {
  return llvm::all_of(llvm::seq(int64_t{1} << getElementBits(codes.getType())),
                      [&](int64_t i) { return entries[i] == i * entries[1]; });
}

void generic::decodeByLookup(
    Operation *root,
    function_ref<Value(Emitter &, const DecodingTable &)> lookUp) {
  for (auto read : collect<ReadOp>(root)) {
    unsigned bits = getElementBits(read.getType());
    if (bits > DecodingTable::kIndexBits || bits == 1)
      continue;
    Emitter b(read);
    b.setInsertionPointAfter(read);
    DecodingTable table = tabulate(b, read);
    if (Value found = lookUp(b, table))
      table.value.replaceAllUsesWith(found);
  }
  eraseDeadOps(root);
}
