// Verifiers of the ops on tensors, tiles and fragments. The rules that fit in a
// trait or a constraint are in the .td files.

#include "qgemm/Dialect/Tile/IR/Tile.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

static LogicalResult verifyType(Operation *op, StringRef what, Type found,
                                Type wanted) {
  if (found != wanted)
    return op->emitOpError()
           << "has " << what << " of " << found << ", but needs " << wanted;
  return success();
}

static LogicalResult verifyViewElements(Operation *op, Value view, Value data) {
  return verifyType(op, "elements", getElementTypeOrSelf(data),
                    cast<ViewType>(view.getType()).getElementType());
}

/// For an optional attribute with one entry for each axis.
static LogicalResult verifyPoint(Operation *op, StringRef name,
                                 std::optional<ArrayRef<int64_t>> point,
                                 int64_t least) {
  if (point && (point->size() != 2 || *llvm::min_element(*point) < least))
    return op->emitOpError()
           << "needs `" << name << "` to be two numbers of at least " << least;
  return success();
}

LogicalResult AsTensorOp::verify() {
  return verifyViewElements(*this, getView(), getResult());
}

LogicalResult MaterializeOp::verify() {
  return verifyViewElements(*this, getView(), getValue());
}

LogicalResult ReduceBlocksOp::verify() {
  if (getInput().getType().getRank() > 2 || getType().getRank() != 2)
    return emitOpError("must reduce a matrix to a matrix");
  bool isSum = getStatistic() == Statistic::Sum;
  Type input = getInput().getType().getElementType(),
       result = getType().getElementType();
  // A sum of integers may be given as f32.
  bool ofIntegers = isSum && !input.isF32();
  for (Type element : {input, isSum && result.isF32() ? input : result})
    if (ofIntegers ? !element.isInteger() : !isa<FloatType>(element))
      return emitOpError() << "has elements of " << element << ", but "
                           << stringifyStatistic(getStatistic()) << " needs "
                           << (ofIntegers ? "integers or f32" : "floats");
  return success();
}

/// Checks the sizes of `result = lhs * transpose(rhs)`.
static LogicalResult verifyDotShapes(Operation *op, Value lhs, Value rhs) {
  Point left = getShape(lhs), right = getShape(rhs);
  if (failed(verifyCompatibleDims({left[kColumn], right[kColumn]})))
    return op->emitOpError()
           << "has a K of " << left[kColumn] << " in lhs, but of "
           << right[kColumn] << " in rhs";
  if (failed(verifyCompatibleShape(getShape(op->getResult(0)),
                                   {left[kRow], right[kRow]})))
    return op->emitOpError(
        "needs a result with a row for each row of lhs, and a column for each "
        "row of rhs");
  return success();
}

LogicalResult ScaledDotOp::verify() {
  bool isOnTiles = isa<VectorType>(getType());
  for (Type type : getOperandTypes())
    if (isa<ShapedType>(type) && isa<VectorType>(type) != isOnTiles)
      return emitOpError("mixes tensors and tiles");
  for (auto [grids, clause] : {std::pair(getLhsGrids(), getLhsClause()),
                               std::pair(getRhsGrids(), getRhsClause())}) {
    size_t wanted = clause.countGrids();
    if (grids.size() != wanted)
      return emitOpError() << "has " << grids.size()
                           << " tensors of scales and zero points on one side, "
                              "but blocks for "
                           << wanted;
  }
  if (failed(verifyType(*this, "a result", getType(), getDest().getType())))
    return failure();
  return verifyDotShapes(*this, getLhs(), getRhs());
}

LogicalResult LoadOp::verify() {
  return success(succeeded(verifyViewElements(*this, getView(), getResult())) &&
                 succeeded(verifyPoint(*this, "origin", getOrigin(), 0)) &&
                 succeeded(verifyPoint(*this, "step", getStep(), 1)));
}

LogicalResult ButterflyOp::verify() {
  if (!llvm::isPowerOf2_64(getDistance()) ||
      getShape(*this)[kColumn] / 2 % getDistance() != 0)
    return emitOpError("needs a distance that is a power of two, and that "
                       "divides half of the columns");
  return success();
}

LogicalResult StoreOp::verify() {
  if (getEngine() && !getValue().getDefiningOp<LoadOp>())
    return emitOpError("has an engine, so it must copy a load");
  return success(succeeded(verifyViewElements(*this, getView(), getValue())) &&
                 succeeded(verifyPoint(*this, "vector", getVector(), 1)));
}

/// Checks that `narrow` has one column for each block of `wide`.
static LogicalResult verifyBlocks(Operation *op, VectorType wide,
                                  VectorType narrow) {
  if (wide.getElementType() != narrow.getElementType() ||
      wide.getDimSize(kRow) != narrow.getDimSize(kRow) ||
      wide.getDimSize(kColumn) % narrow.getDimSize(kColumn) != 0)
    return op->emitOpError() << "needs " << narrow << " to have one column for "
                             << "each block of " << wide;
  return success();
}

LogicalResult ReduceOp::verify() {
  if (getLargest() && !getType().getElementType().isInteger())
    return emitOpError("takes the largest of integers only");
  return verifyBlocks(*this, getInput().getType(), getType());
}

LogicalResult RepeatOp::verify() {
  return verifyBlocks(*this, getType(), getInput().getType());
}

LogicalResult DotOp::verify() {
  InstructionInfo info = getInstruction().getInfo();
  if (failed(verifyDotShapes(*this, getLhs(), getRhs())))
    return failure();
  if (int64_t k = getShape(getLhs())[kColumn]; k % info.k != 0)
    return emitOpError() << "has a K of " << k << ", but its instruction needs "
                         << "a multiple of " << info.k;
  return verifyType(*this, "accumulators", getType().getElementType(),
                    info.accumulatorElement);
}

LogicalResult DowncastOp::verify() {
  auto to = dyn_cast<FloatType>(getElementTypeOrSelf(getType()));
  if (!getElementTypeOrSelf(getInput()).isF32() || !to || to.getWidth() >= 32)
    return emitOpError("must convert f32 to a narrower float");
  return success();
}

LogicalResult DecodeOp::verify() {
  Type from = getElementTypeOrSelf(getInput()),
       to = getElementTypeOrSelf(getType());
  if (!from.isIntOrFloat() || !to.isIntOrFloat() || getElementBits(from) > 8 ||
      !llvm::is_contained({8U, 16U}, getElementBits(to)))
    return emitOpError("must convert at most 8 bits to 8 or 16");
  if (getScales() &&
      !(isa<Float4E2M1FNType>(from) && isa<Float8E5M2Type>(to) &&
        isa<Float8E8M0FNUType>(getElementTypeOrSelf(getScales()))))
    return emitOpError("takes scales only of E8M0, from E2M1 to E5M2");
  if (getHigh() &&
      !(from.isInteger() && getElementTypeOrSelf(getHigh()).isInteger() &&
        getEncoding() == Encoding::Unsigned && (to.isBF16() || to.isF16()) &&
        getElementBits(from) + getElementBits(getHigh().getType()) < 8))
    return emitOpError("takes high bits only for unsigned codes of up to 7 "
                       "bits, and a result of bf16 or f16");
  return success();
}

LogicalResult ReshapeOp::verify() {
  int64_t from = getShape(getInput())[kColumn], to = getShape(*this)[kColumn];
  if (std::min(from, to) <= 0 || std::max(from, to) % std::min(from, to) != 0 ||
      getElementTypeOrSelf(getInput()) != getElementTypeOrSelf(getType()))
    return emitOpError("must keep the element type, and multiply or divide a "
                       "static number of columns by an integer");
  return success();
}

LogicalResult LookupOp::verify() {
  Type from = getElementTypeOrSelf(getCodes()),
       to = getElementTypeOrSelf(getType());
  if (!(from.isInteger(2) || from.isInteger(4)) ||
      getTable().size() != 1U << getElementBits(from))
    return emitOpError("needs codes of i2 or i4, and an entry for each");
  if (!to.isF32() && !(to.isInteger() && getElementBits(to) >= 8))
    return emitOpError("must give f32, or integers of 8 bits or more");
  return success();
}

LogicalResult WithScalesOp::verify() {
  if (getShape(getScales()) != getShape(getInput()))
    return emitOpError("needs a scale for each element");
  return success();
}

LogicalResult SplitKReduceOp::verify() {
  if (getParts().empty() || getParts().getTypes() != getTotals().getTypes())
    return emitOpError("needs partial tiles, and a total of each one's type");
  return success();
}

LogicalResult tile::verifyFragmentAccess(Operation *op, Value view,
                                         Value vector, FragmentAttr fragment) {
  if (int64_t size = fragment.getLayout().size(); size != getLength(vector))
    return op->emitOpError() << "moves " << getLength(vector)
                             << " elements, but its fragment has " << size;
  return verifyViewElements(op, view, vector);
}

LogicalResult ReadOp::verify() {
  return verifyFragmentAccess(*this, getView(), getResult(), getFragment());
}

LogicalResult WriteOp::verify() {
  return verifyFragmentAccess(*this, getView(), getValue(), getFragment());
}

static LogicalResult verifyAccumulator(Operation *op, Value accumulator,
                                       const InstructionInfo &info) {
  return verifyType(op, "an accumulator", accumulator.getType(),
                    getAccumulatorType(info));
}

LogicalResult MmaBeginOp::verify() {
  InstructionInfo info = getInstruction().getInfo();
  if (getInitial() &&
      failed(verifyType(*this, "an initial value", getInitial().getType(),
                        info.registers)))
    return failure();
  return verifyAccumulator(*this, getResult(), info);
}

LogicalResult MmaOp::verify() {
  InstructionInfo info = getInstruction().getInfo();
  for (auto [name, operand, layout] :
       {std::tuple("lhs", getLhs(), &info.lhs),
        std::tuple("rhs", getRhs(), &info.rhs)}) {
    auto type = dyn_cast<VectorType>(operand.getType());
    bool isFlat = type && type.getRank() == 1;
    // An asynchronous instruction takes whole registers, or a descriptor.
    int64_t length = layout->fragment.size();
    if (info.isAsynchronous ? !isFlat && !operand.getType().isInteger(64)
                            : !isFlat || type.getNumElements() != length)
      return emitOpError() << "has " << name << " of " << operand.getType()
                           << ", but its instruction takes " << length
                           << " elements";
  }
  if (size_t wanted = info.scaleBlock ? 2 : 0; getScales().size() != wanted)
    return emitOpError() << "has " << getScales().size()
                         << " scale operands, but its instruction takes "
                         << wanted;
  return verifyAccumulator(*this, getAccumulator(), info);
}

LogicalResult MmaFinishOp::verify() {
  InstructionInfo info = getInstruction().getInfo();
  if (failed(verifyAccumulator(*this, getAccumulator(), info)))
    return failure();
  return verifyType(
      *this, "a result", getType(),
      VectorType::get(info.result.fragment.size(), info.accumulatorElement));
}
