// Activations that no operand type holds, such as f32, become a sum of bf16
// terms. Each term is a row of one matmul, which so reads and decodes the
// weights once.
//
//   %terms = concat %high, %middle, %low        : M x 3K
//   %parts = matmul (reshape %terms), %w        : 3M x N
//   %y = the sum of the thirds of reshape %parts  : M x N
//
// Where rows cannot be interleaved, each term has a matmul of its own.

#include "DecodedLhs.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "qgemm/Dialect/Tile/Transforms/Batches.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Sizes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Limits.h"

#include <cmath>

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_SPLITACTIVATIONS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// The maps of a whole matrix, and of a column that stands for its rows.
std::array<AffineMap, 2> getRowMaps(Emitter &b) {
  return {b.getMultiDimIdentityMap(2),
          AffineMap::get(2, 0,
                         {b.getAffineDimExpr(kRow), b.getAffineConstantExpr(0)},
                         b.getContext())};
}

Value findLargestMagnitudes(Emitter &b, Value values) {
  Value initial = fill(b, values, 0, 1),
        magnitudes = b.make<math::AbsFOp>(values);
  auto reduction = b.make<linalg::GenericOp>(
      initial.getType(), magnitudes, initial, getRowMaps(b),
      ArrayRef{utils::IteratorType::parallel, utils::IteratorType::reduction},
      [](OpBuilder &body, Location location, ValueRange pair) {
        Emitter inside(location, body);
        inside.make<linalg::YieldOp>(
            Value(inside.make<arith::MaximumFOp>(pair[0], pair[1])));
      });
  return reduction.getResult(0);
}

Value multiplyRows(Emitter &b, Value values, Value factors) {
  auto [whole, rows] = getRowMaps(b);
  auto product = b.make<linalg::GenericOp>(
      values.getType(), ValueRange{values, factors}, fill(b, values, 0),
      ArrayRef{whole, rows, whole},
      SmallVector(2, utils::IteratorType::parallel),
      [](OpBuilder &body, Location location, ValueRange pair) {
        Emitter inside(location, body);
        inside.make<linalg::YieldOp>(inside.mul(pair[0], pair[1]));
      });
  return product.getResult(0);
}

/// Scales each row that lies near an end of the range toward the middle, and
/// has `product` undo that. The least term would otherwise underflow, or a sum
/// overflow before the weights' scale is applied.
Value normalizeRows(Emitter &b, Value values, Operand &product) {
  constexpr double kLarge = 0x1p88, kSmall = 0x1p-64, kShift = 0x1p40;
  Value amax = findLargestMagnitudes(b, values);
  Value one = fill(b, amax, 1), up = fill(b, amax, kShift),
        down = fill(b, amax, 1 / kShift),
        isLarge = b.gt(amax, fill(b, amax, kLarge)),
        isSmall = b.lt(amax, fill(b, amax, kSmall));
  product.scales.push_back({b.select(isLarge, up, b.select(isSmall, down, one)),
                            b.getAttr<BlockAttr>(1, BlockAttr::kWhole)});
  return multiplyRows(b, values,
                      b.select(isLarge, down, b.select(isSmall, up, one)));
}

/// The largest first. That one alone holds an infinity or a NaN.
SmallVector<Value> splitIntoTerms(Emitter &b, Value whole, int64_t count) {
  Type bf16 = b.getBF16Type(), f32 = b.getF32Type();
  Value zero = fill(b, whole, 0), infinity = fill(b, whole, HUGE_VAL),
        shrink = fill(b, whole, 1 - 0x1p-8), nearest = convert(b, whole, bf16);
  Value magnitude = b.make<math::AbsFOp>(whole),
        isFinite = b.lt(magnitude, infinity);
  // The first is rounded toward zero, so that its product cannot overflow.
  Value roundsUp =
      b.gt(b.make<math::AbsFOp>(convert(b, nearest, f32)), magnitude);
  SmallVector<Value> terms = {
      b.select(roundsUp, convert(b, b.mul(whole, shrink), bf16), nearest)};
  Value rest = whole;
  while (std::ssize(terms) < count) {
    rest = b.sub(rest, convert(b, terms.back(), f32));
    terms.push_back(convert(b, b.select(isFinite, rest, zero), bf16));
  }
  return terms;
}

/// A reshape needs static rows with no padding, and would move groups' bounds.
bool mayInterleave(MatmulOp op, int64_t count) {
  auto [n, k] = getShape(op.getRhs());
  return n > 0 && k > 0 && k % 8 == 0 && std::max(n, k) * count <= kMaxSize &&
         getShape(op.getLhs())[kColumn] == k && getShape(op)[kColumn] == n &&
         !findGroups(op) && !countProblems(op);
}

/// The product of each term, from one matmul.
SmallVector<Value> multiplyInterleaved(Emitter &b, MatmulOp op, Operand lhs,
                                       ArrayRef<Value> terms) {
  int64_t count = std::ssize(terms), rows = getShape(op.getLhs())[kRow];
  auto [n, k] = getShape(op.getRhs());
  lhs.data = b.make<ReshapeOp>(
      RankedTensorType::get(
          {ShapedType::isDynamic(rows) ? rows : rows * count, k},
          b.getBF16Type()),
      b.make<tensor::ConcatOp>(kColumn, terms));
  lhs.origin[kRow] *= count;
  for (Grid &scale : lhs.scales)
    scale.block = b.getAttr<BlockAttr>(scale.block.getRows() * count,
                                       scale.block.getColumns());
  Value parts = b.make<ReshapeOp>(
      RankedTensorType::get({getShape(op)[kRow], n * count}, b.getF32Type()),
      multiplyLike(b, op, lhs, fill(b, lhs.data, 0, n)));
  OpFoldResult height = getSizes(b, op.getDest())[kRow];
  if (ShapedType::isStatic(getShape(op)[kRow]))
    height = b.getIndexAttr(getShape(op)[kRow]);
  return llvm::map_to_vector(llvm::seq(count), [&, n = n](int64_t i) -> Value {
    return b.make<tensor::ExtractSliceOp>(
        parts, getAsIndexOpFoldResult(b.getContext(), {0, i * n}),
        ArrayRef<OpFoldResult>{height, b.getIndexAttr(n)},
        getAsIndexOpFoldResult(b.getContext(), {1, 1}));
  });
}

/// The first term's product, and that of all the others.
SmallVector<Value> multiplyInTurn(Emitter &b, MatmulOp op, Operand lhs,
                                  ArrayRef<Value> terms) {
  Value zero = fill(b, op.getDest(), 0), rest = zero;
  for (Value term : llvm::reverse(terms.drop_front())) {
    lhs.data = term;
    MatmulOp product = multiplyLike(b, op, lhs, rest);
    // That is for the kernel with the epilogue.
    product->removeAttr(QGemmDialect::kScheduleAttr);
    rest = product;
  }
  lhs.data = terms.front();
  return {multiplyLike(b, op, lhs, zero), rest};
}

void splitActivations(MatmulOp op, const Target &target) {
  std::optional<DecodedLhs> decoded = DecodedLhs::of(op, target);
  if (!decoded || decoded->form.terms == 1)
    return;
  Emitter b(op);
  Operand lhs = decoded->left;
  Value whole = decoded->dequantize(b, b.getF32Type());
  if (whole == op.getLhs() && op.getLhsOperand().isPlain())
    whole = normalizeRows(b, whole, lhs);
  SmallVector<Value> terms = splitIntoTerms(b, whole, decoded->form.terms);
  lhs.data = terms.front();
  if (decoded->isWorse(lhs, target))
    return;

  SmallVector<Value> parts = mayInterleave(op, decoded->form.terms)
                                 ? multiplyInterleaved(b, op, lhs, terms)
                                 : multiplyInTurn(b, op, lhs, terms);
  Value rest = parts.pop_back_val(), first = parts.front();
  for (Value part : llvm::reverse(ArrayRef(parts).drop_front()))
    rest = b.add(part, rest);
  // Against an infinite weight, a later term may be zero or of either sign.
  Value isFinite = b.lt(b.make<math::AbsFOp>(first), fill(b, first, HUGE_VAL));
  Value sum = b.add(convert(b, op.getDest(), b.getF32Type()),
                    b.select(isFinite, b.add(first, rest), first));
  replaceOp(op, convert(b, sum, getElementTypeOrSelf(op.getType())));
}

struct SplitActivations : impl::SplitActivationsBase<SplitActivations> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<TileDialect, linalg::LinalgDialect>();
  }

  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    absorbDequantizes(getOperation());
    for (auto op : collect<MatmulOp>(getOperation()))
      splitActivations(op, *target);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
