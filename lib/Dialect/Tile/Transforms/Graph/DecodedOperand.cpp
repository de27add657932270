#include "DecodedOperand.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "qgemm/Dialect/Tile/Transforms/Sizes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

DecodedOperand::DecodedOperand(const Operand &side, const DecodedForm &form)
    : form(form), applied(side), left(side) {
  // Minimums are added after every scale.
  auto isApplied = [&](const Grid &scale) {
    return !side.minimums.empty() ||
           (form.appliesScales && !isConstantAlongK(scale));
  };
  llvm::erase_if(applied.scales, std::not_fn(isApplied));
  llvm::erase_if(left.scales, isApplied);
  left.encoding = Encoding::Signed;
  left.constantZero = 0;
  left.highBits.reset();
  left.table = nullptr;
  left.zeros.reset();
  left.minimums.clear();
  for (Operand *each : {&applied, &left})
    if (each->getGrids().empty())
      each->origin = {0, 0};
}

Value DecodedOperand::dequantize(Emitter &b, Type element) const {
  Type type = withElement(applied.data, element);
  if (applied.isPlain() && applied.data.getType() == type)
    return applied.data;
  return b.make<DequantizeOp>(type, applied.data, applied.getGrids(),
                              applied.getClause());
}

Value DecodedOperand::decode(Emitter &b) const {
  if (getElementBits(form.element) > 8)
    return dequantize(b, form.element);
  Value values = dequantize(b, b.getF32Type());
  if (form.factor != 1)
    values = b.mul(values, fill(b, values, form.factor));
  Operand plain = left;
  plain.scales.clear();
  plain.origin = {0, 0};
  return b.make<QuantizeOp>(withElement(plain.data, form.element), values,
                            ValueRange(), plain.getClause(),
                            Rounding::NearestEven, FloatAttr());
}

Value tile::fill(Emitter &b, Value like, double number,
           std::optional<int64_t> columns) {
  Point shape = getShape(like);
  SmallVector<Value> sizes = getDynamicSizes(b, like);
  if (columns && ShapedType::isDynamic(shape[kColumn]))
    sizes.pop_back();
  shape[kColumn] = columns.value_or(shape[kColumn]);
  return b.make<tensor::SplatOp>(b.constant(b.getF32Type(), number),
                                 RankedTensorType::get(shape, b.getF32Type()),
                                 sizes);
}

Value tile::convert(Emitter &b, Value tensor, Type element) {
  Type type = withElement(tensor, element);
  if (type == tensor.getType())
    return tensor;
  if (element.isF32())
    return b.make<arith::ExtFOp>(type, tensor);
  return b.make<arith::TruncFOp>(type, tensor);
}
