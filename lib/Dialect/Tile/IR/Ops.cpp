#include "qgemm/Dialect/Tile/IR/Tile.h"

#include "qgemm/Dialect/QGemm/IR/Syntax.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

#define GET_OP_CLASSES
#include "qgemm/Dialect/Tile/IR/TileOps.cpp.inc"

Point tile::getShape(Value matrix) {
  Point shape = {1, 1};
  ArrayRef<int64_t> sizes = cast<ShapedType>(matrix.getType()).getShape();
  sizes = sizes.take_back(shape.size());
  llvm::copy(sizes, shape.end() - sizes.size());
  return shape;
}

StackOp tile::getStack(ViewOp view) {
  auto member = view.getData().getDefiningOp<StackSliceOp>();
  return (member ? member.getStack() : view.getData()).getDefiningOp<StackOp>();
}

IndexMap IndexMap::of(LoadOp load, unsigned axis) {
  std::optional<ArrayRef<int64_t>> origin = load.getOrigin(),
                                   step = load.getStep();
  return {origin ? (*origin)[axis] : 0, step ? (*step)[axis] : 1};
}

void ViewOp::build(OpBuilder &b, OperationState &state, Type element,
                   Value data, Value stride, Position sizes,
                   const Layout &layout) {
  build(b, state, b.getType<ViewType>(element), data, stride, sizes[kRow],
        sizes[kColumn],
        layout == Layout::rowMajor() ? nullptr : b.getAttr<LayoutAttr>(layout),
        IntegerAttr(), UnitAttr());
}

Layout ViewOp::getLayout() {
  return getOrder() ? getOrderAttr().getLayout() : Layout::rowMajor();
}

void KernelOp::build(OpBuilder &b, OperationState &state) {
  state.getOrAddProperties<Properties>().operandSegmentSizes = {};
  state.addRegion()->emplaceBlock();
}

const Schedule &tile::getSchedule(Operation *op) {

  auto kernel = dyn_cast<KernelOp>(op);
  if (!kernel)
    kernel = op->getParentOfType<KernelOp>();
  ScheduleAttr schedule = kernel ? kernel.getScheduleAttr() : nullptr;
  return (schedule ? schedule : ScheduleAttr::get(op->getContext(), {}))
      .getValue();
}

void KernelOp::addToReport(StringRef key, Attribute value) {
  NamedAttrList entries(getReportAttr());
  entries.set(key, value);
  setReportAttr(entries.getDictionary(getContext()));
}

void KernelOp::addToReport(StringRef key, const Twine &value) {
  addToReport(key, StringAttr::get(getContext(), value));
}

void ScaledDotOp::build(OpBuilder &b, OperationState &state,
                        const Product &product, Value sums, Value validK,
                        Value dest, Instruction instruction) {
  const auto &[lhs, rhs] = product;
  build(b, state, dest.getType(), lhs.data, lhs.getGrids(), lhs.getClause(),
        rhs.data, rhs.getGrids(), rhs.getClause(), sums, validK, dest,
        instruction);
  if (rhs.hasBoundedScales)
    state.addAttribute(QGemmDialect::kBoundedScalesAttr, b.getUnitAttr());
}

Product ScaledDotOp::getProduct() {
  Product product{{getLhs(), getLhsGrids(), getLhsClause()},
                  {getRhs(), getRhsGrids(), getRhsClause()}};
  product.rhs.hasBoundedScales =
      (*this)->hasAttr(QGemmDialect::kBoundedScalesAttr);
  return product;
}

OpFoldResult LookupOp::fold(FoldAdaptor adaptor) {
  auto codes = dyn_cast_if_present<DenseIntElementsAttr>(adaptor.getCodes());
  if (!codes)
    return {};
  Type type = getType().getElementType();
  return codes.mapValues(type, [&](const APInt &code) {
    float entry = getTable()[code.getZExtValue()];
    return type.isF32() ? APInt::floatToBits(entry)
                        : APInt(64, std::llround(entry), true)
                              .trunc(getElementBits(type));
  });
}

void LoadOp::build(OpBuilder &b, OperationState &state,
                   const ViewPosition &position, Point shape) {
  addPosition<Properties>(b, state, position);
  state.addTypes(VectorType::get(shape, position.view.getElementType()));
}

void StoreOp::build(OpBuilder &b, OperationState &state, Value value,
                    const ViewPosition &position, std::optional<Point> vector) {
  state.addOperands(value);
  addPosition<Properties>(b, state, position);
  if (vector)
    state.getOrAddProperties<Properties>().vector =
        b.getDenseI64ArrayAttr(*vector);
}

double tile::getDecodingFactor(DecodeOp op) {
  Type codes = getElementTypeOrSelf(op.getInput()),
       result = getElementTypeOrSelf(op.getType());
  // Half of the least scale is then E5M2's least normal number.
  if (op.getScales())
    return std::ldexp(1.0,
                      kLeastBoundedExponent - 1 -
                          APFloat::semanticsMinExponent(APFloat::Float8E5M2()));
  if ((!isa<Float8E4M3FNType>(result) && !op.getRaw()) ||
      isa<Float8E8M0FNUType>(codes))
    return 1;
  // The codes 0 to 15 are multiples of E4M3's smallest number.
  if (codes.isInteger())
    return 512;
  auto getMinExponent = [](Type type) {
    return APFloat::semanticsMinExponent(
        cast<FloatType>(type).getFloatSemantics());
  };
  return std::ldexp(1.0, getMinExponent(codes) - getMinExponent(result));
}
