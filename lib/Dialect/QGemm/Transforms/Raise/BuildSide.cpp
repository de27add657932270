// The IR for what Side has found.

#include "Side.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "qgemm/Dialect/QGemm/Transforms/Transforms.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

static Grid buildGrid(Emitter &b, const Arrangement &grid) {
  return {grid.buildMatrix(b),
          b.getAttr<BlockAttr>(grid.block[kRow], grid.block[kColumn])};
}

Operand Side::build(Emitter &b) const {
  Operand operand = getPlainOperand(data->buildMatrix(b));
  if (operand.getElementType().isInteger())
    operand.encoding = encoding;
  operand.constantZero = constantZero;
  if (zeros)
    operand.zeros = buildGrid(b, *zeros);
  Type f32 = b.getF32Type();
  for (const Scale &scale : scales) {
    if (!scale.grid) {
      auto value = static_cast<float>(scale.divides ? 1 / scale.constant
                                                    : scale.constant);
      operand.scales.push_back(
          {b.make<arith::ConstantOp>(DenseElementsAttr::get(
               RankedTensorType::get({1, 1}, f32), value)),
           b.getAttr<BlockAttr>(BlockAttr::kWhole, BlockAttr::kWhole)});
      continue;
    }
    Grid &grid = operand.scales.emplace_back(buildGrid(b, *scale.grid));
    if (scale.divides)
      grid.values = mapElements(b, grid.values, f32, [&](Value divisor) {
        if (divisor.getType() != f32)
          divisor = b.make<arith::ExtFOp>(f32, divisor);
        return b.div(b.constant(f32, 1.0), divisor);
      });
  }
  return operand;
}

/// The negated f32 sum of each run of `length` columns, or of all for 0.
static Value subtractRuns(Emitter &b, Value matrix, int64_t length,
                          Value grid) {
  auto type = cast<RankedTensorType>(matrix.getType());
  int64_t runs = cast<ShapedType>(grid.getType()).getDimSize(kColumn);
  SmallVector<OpFoldResult> sizes = {
      tensor::getMixedSize(b, b.getLoc(), matrix, kRow),
      tensor::getMixedSize(b, b.getLoc(), grid, kColumn)};
  Type f32 = b.getF32Type();
  Value start =
      b.make<linalg::FillOp>(b.constant(f32, 0.0),
                             ValueRange{b.make<tensor::EmptyOp>(sizes, f32)})
          .getResult(0);
  length = length ? length : type.getDimSize(kColumn);
  sizes.push_back(b.getIndexAttr(length));
  Value split = b.make<tensor::ExpandShapeOp>(
      type.clone({type.getDimSize(kRow), runs, length}), matrix,
      ArrayRef<ReassociationIndices>{{0}, {1, 2}}, sizes);
  auto body = [&](OpBuilder &, Location, ValueRange elements) {
    Value value = elements[0];
    if (value.getType() != f32)
      value = b.make<arith::ExtFOp>(f32, value);
    b.make<linalg::YieldOp>(b.sub(elements[1], value));
  };
  return b.make<linalg::ReduceOp>(split, start, ArrayRef<int64_t>{2}, body)
      .getResult(0);
}

Value Side::buildZeroTerm(Emitter &b, Operand lhs, Operand rhs,
                          Value dest) const {
  // x . ((q - z) * s) = x . (q * s) - (x summed over each block) . (z * s)
  int64_t length = floatZeros->block[kColumn];
  rhs.data = floatZeros->buildMatrix(b);
  rhs.encoding = Encoding::Signed;
  lhs.data = subtractRuns(b, lhs.data, length, rhs.data);
  for (Operand *side : {&lhs, &rhs})
    for (Grid &level : side->scales)
      if (!level.block.isWhole(kColumn))
        level.block = b.getAttr<BlockAttr>(level.block.getRows(),
                                           level.block.getColumns() / length);
  return b.make<MatmulOp>(lhs, rhs, dest);
}
