// qgemm-quantize-activations: gives a product of float activations and integer
// weights the int8 instructions.
//
//   lhs(%x)  ->  lhs(quantize(%x) scale find_scale(%x) per 1x32)

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "qgemm/Embedding/Passes.h"
#include "qgemm/Schedule/Product.h"
#include "qgemm/Support/Emitter.h"

namespace mlir::qgemm::host {
#define GEN_PASS_DEF_QUANTIZEACTIVATIONS
#include "qgemm/Embedding/Passes.h.inc"

namespace {

void quantizeActivations(MatmulOp op) {
  constexpr int64_t kShortestBlock = 16, kLongestBlock = 128;
  Operand lhs = op.getLhsOperand(), rhs = op.getRhsOperand();
  auto type = cast<RankedTensorType>(lhs.data.getType());
  if (!lhs.isPlain() || getElementBits(type) < 16 ||
      !isa<IntegerType, Float4E2M1FNType>(rhs.getElementType()))
    return;
  int64_t length = llvm::all_of(rhs.scales, isConstantAlongK)
                       ? BlockAttr::kWhole
                       : Product{lhs, rhs}.getConstantScaleK(kLongestBlock);
  if (length != BlockAttr::kWhole && length < kShortestBlock)
    return;

  Emitter b(op);
  auto block = b.getAttr<BlockAttr>(1, length);
  Point shape = {type.getDimSize(kRow),
                 block.countBlocks(kColumn, type.getDimSize(kColumn))};
  Value scales =
      b.make<FindScaleOp>(type.clone(shape, b.getF32Type()), ScaleRule::Ratio,
                          lhs.data, block, APFloat(127.0F), Value(),
                          FloatAttr(), FloatAttr(), FloatAttr(), IntegerAttr());
  lhs.scales.push_back({scales, block});
  op.getLhsMutable().assign(
      b.make<QuantizeOp>(type.clone(b.getI8Type()), lhs.data, lhs.getGrids(),
                         lhs.getClause(), Rounding::NearestEven, FloatAttr()));
  op.getLhsGridsMutable().assign(scales);
  op.setLhsClauseAttr(lhs.getClause());
}

struct QuantizeActivations
    : impl::QuantizeActivationsBase<QuantizeActivations> {
  void runOnOperation() override { getOperation().walk(quantizeActivations); }
};

} // namespace
} // namespace mlir::qgemm::host
