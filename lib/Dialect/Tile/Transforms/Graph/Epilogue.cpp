#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"

#include "KernelSize.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "qgemm/Dialect/Tile/Transforms/Rows.h"
#include "qgemm/Dialect/Tile/Transforms/Sizes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Limits.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

static bool isEpilogueType(Type type) {
  Type element = getElementTypeOrSelf(type);
  return !isa<VectorType>(type) &&
         (isa<Float32Type, BFloat16Type, Float16Type>(element) ||
          element.isInteger(1));
}

/// On scalars or on tensors.
static std::optional<std::string> whyNotArithmetic(Operation *op) {
  using namespace arith;
  using namespace math;
  if (!isa<AddFOp, SubFOp, MulFOp, DivFOp, NegFOp, MaximumFOp, MinimumFOp,
           MaxNumFOp, MinNumFOp, CmpFOp, SelectOp, ExtFOp, TruncFOp, AndIOp,
           OrIOp, XOrIOp, AbsFOp, SqrtOp, RsqrtOp, ExpOp, LogOp, TanhOp, ErfOp,
           SinOp, CosOp>(op))
    return " is not an op that qgemm can compile";
  if (!llvm::all_of(op->getOperandTypes(), isEpilogueType) ||
      !llvm::all_of(op->getResultTypes(), isEpilogueType))
    return " must work on f32, bf16, f16 or i1; qgemm.quantize and "
           "qgemm.dequantize "
           "convert narrower types";
  if (auto narrow = dyn_cast<TruncFOp>(op);
      narrow &&
      narrow.getRoundingmode().value_or(RoundingMode::to_nearest_even) !=
          RoundingMode::to_nearest_even)
    return " must round to nearest even";
  return std::nullopt;
}

static bool isInLoopOrder(AffineMap map) {
  int64_t last = -1;
  return llvm::all_of(map.getResults(), [&](AffineExpr index) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    return loop ? std::exchange(last, loop.getPosition()) < loop.getPosition()
                : index == 0;
  });
}

static std::optional<std::string> whyNotElementwise(linalg::LinalgOp op) {
  if (op->getNumResults() != 1 || !op.hasPureTensorSemantics() ||
      op.getNumParallelLoops() != op.getNumLoops())
    return " must have one tensor for its result, and only parallel loops";
  if (!op.getIndexingMapsArray().back().isIdentity() ||
      !llvm::all_of(op.getIndexingMapsArray(), isInLoopOrder))
    return " must index its operands by its loops in order, or by 0";
  if (!llvm::all_of(op->getOperandTypes(), isEpilogueType))
    return " must work on f32, bf16, f16 or i1";
  for (Operation &inner : op.getBlock()->without_terminator())
    if (!isa<arith::ConstantOp>(inner))
      if (std::optional<std::string> reason = whyNotArithmetic(&inner))
        return ": " + inner.getName().getStringRef().str() + *reason;
  return std::nullopt;
}

bool tile::hasMatricesOnly(Operation *op) {
  auto fits = [](Type type) {
    auto ranked = dyn_cast<RankedTensorType>(type);
    return ranked ? ranked.getRank() <= 2 : !isa<ShapedType>(type);
  };
  return llvm::all_of(op->getOperandTypes(), fits) &&
         llvm::all_of(op->getResultTypes(), fits);
}

std::optional<std::string> tile::whyNotEpilogue(Operation *op) {
  if (!hasMatricesOnly(op))
    return " must work on tensors of rank 0 to 2";
  if (auto loops = dyn_cast<linalg::LinalgOp>(op))
    return whyNotElementwise(loops);
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    if (getColumnSlice(slice))
      return std::nullopt;
    return " must keep every row of a matrix, and take columns with a constant "
           "offset, "
           "size and stride";
  }
  if (std::optional<std::string> reason = whyNotArithmetic(op))
    return reason;
  if (!isa<TensorType>(op->getResult(0).getType()))
    return " on scalars must be inside a linalg op";
  return std::nullopt;
}

std::optional<std::string> tile::whyNotConcat(tensor::ConcatOp op) {
  auto fits = [](Type type) {
    auto matrix = cast<ShapedType>(type);
    return matrix.getRank() == 2 && !matrix.isDynamicDim(kColumn) &&
           isa<Float32Type, BFloat16Type, Float16Type>(matrix.getElementType());
  };
  if (op.getDim() == kColumn && fits(op.getType()) &&
      llvm::all_of(op->getOperandTypes(), fits))
    return std::nullopt;
  return " must join the columns of matrices of f32, bf16 or f16, whose "
         "numbers are static";
}

bool tile::isArithmetic(Operation *op) {
  return !whyNotArithmetic(op) && isa<TensorType>(op->getResult(0).getType());
}

bool tile::isMap(Operation *op) {
  if (auto find = dyn_cast<FindScaleOp>(op))
    return find.getBlock() == BlockAttr::get(op->getContext(), 1, 1);
  if (isa<tensor::CastOp>(op))
    return hasMatricesOnly(op);
  return isa<QuantizeOp, DequantizeOp>(op) || gathers(op) ||
         !whyNotEpilogue(op);
}

std::array<std::optional<unsigned>, 2>
tile::getFollowedAxes(OpOperand &operand) {
  auto loops = dyn_cast<linalg::LinalgOp>(operand.getOwner());
  if (!loops)
    return {kRow, kColumn};
  std::array<std::optional<unsigned>, 2> axes;
  AffineMap map = loops.getMatchingIndexingMap(&operand);
  for (auto [i, index] : llvm::enumerate(map.getResults()))
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      axes[i + 2 - map.getNumResults()] =
          loop.getPosition() + 2 - map.getNumDims();
  return axes;
}

std::optional<IndexMap> tile::getColumnSlice(tensor::ExtractSliceOp slice) {
  if (slice.getSourceType().getRank() != 2 || slice.getType().getRank() != 2 ||
      slice.getStaticOffsets()[kRow] != 0 ||
      slice.getStaticStrides()[kRow] != 1)
    return std::nullopt;
  IndexMap map{slice.getStaticOffsets()[kColumn],
               slice.getStaticStrides()[kColumn]};
  int64_t count = slice.getStaticSizes()[kColumn];
  // A dynamic value is negative here.
  if (map.origin < 0 || map.step < 1 || count < 0 ||
      std::max({map.origin, map.step, count}) > kMaxSize)
    return std::nullopt;
  return map;
}

std::optional<unsigned> tile::getAxis(tensor::DimOp dim) {
  auto type = dyn_cast<RankedTensorType>(dim.getSource().getType());
  std::optional<int64_t> index = dim.getConstantIndex();
  if (!type || type.getRank() > 3 || !index || *index < 0 ||
      *index >= type.getRank())
    return std::nullopt;
  return *index + 2 < type.getRank() ? kStack : *index + 2 - type.getRank();
}

TypedAttr tile::getUniformValue(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (isa_and_present<tensor::EmptyOp>(op))
    return Builder(op).getZeroAttr(getElementTypeOrSelf(tensor));
  if (auto cast = dyn_cast_if_present<tensor::CastOp>(op))
    return getUniformValue(cast.getSource());
  Value source = isa_and_present<tensor::SplatOp, linalg::FillOp>(op)
                     ? op->getOperand(0)
                     : tensor;
  TypedAttr value;
  if (!matchPattern(source, m_Constant(&value)))
    return {};
  auto splat = dyn_cast<SplatElementsAttr>(value);
  return splat ? splat.getSplatValue<TypedAttr>() : value;
}

Value tile::getYielded(FusedOp fused, Value result) {
  return fused.getBody()->getTerminator()->getOperand(
      cast<OpResult>(result).getResultNumber());
}

void tile::inlineRegion(FusedOp fused) {
  Block *body = fused.getBody();
  fused->getBlock()->getOperations().splice(
      fused->getIterator(), body->getOperations(), body->begin(),
      std::prev(body->end()));
  replaceOp(fused, body->getTerminator()->getOperands());
}

void tile::absorbDequantizes(Operation *root) {
  RewritePatternSet patterns(root->getContext());
  MatmulOp::getCanonicalizationPatterns(patterns, root->getContext());
  SmallVector<Operation *> products;
  root->walk([&](MatmulOp op) { products.push_back(op); });
  (void)applyOpPatternsGreedily(
      products, std::move(patterns),
      GreedyRewriteConfig().setStrictness(
          GreedyRewriteStrictness::ExistingAndNewOps));
  eraseDeadOps(root);
}

GroupsOp tile::findGroups(Value tensor) {
  llvm::SetVector<Value> tensors;
  tensors.insert(tensor);
  for (size_t i = 0; i < tensors.size(); ++i) {
    Operation *op = tensors[i].getDefiningOp();
    if (auto enter = dyn_cast_if_present<GroupEnterOp>(op))
      return enter.getGroups().getDefiningOp<GroupsOp>();
    if (auto fused = dyn_cast_if_present<FusedOp>(op))
      tensors.insert(getYielded(fused, tensors[i]));
    else if (op && !isa<GroupExitOp>(op) &&
             isa<TensorType>(tensors[i].getType()))
      tensors.insert_range(op->getOperands());
  }
  return nullptr;
}

SmallVector<Branch>
tile::findBranches(ValueRange outputs,
                   function_ref<bool(Operation *)> isInScope) {
  SmallVector<Branch> branches;
  for (auto [op, columns] : findDemands(outputs, isInScope))
    if (isa<MatmulOp, ScaledDotOp>(op))
      branches.push_back({op, columns});
  return branches;
}

SmallVector<Value> tile::getOutputs(KernelOp kernel) {
  SmallVector<Value> outputs;
  for (auto output : kernel.getOps<MaterializeOp>())
    outputs.push_back(output.getValue());
  return outputs;
}

Value tile::getDomain(Value output) {
  auto find = output.getDefiningOp<FindScaleOp>();
  return find && !isMap(find) ? find.getInput() : output;
}

int64_t tile::getScaleBlock(KernelOp kernel) {
  int64_t length = 1;
  for (auto find : kernel.getOps<FindScaleOp>())
    if (llvm::none_of(find->getUsers(), llvm::IsaPred<ScaledDotOp>))
      length = std::max(length, find.getBlock().getColumns());
  for (auto transform : kernel.getOps<HadamardOp>())
    length = std::max(length, static_cast<int64_t>(transform.getLength()));
  return length;
}
