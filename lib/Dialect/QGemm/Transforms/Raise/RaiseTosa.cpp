// TOSA's block-scaled ops, which each have their like in our dialect.

#include "Raise.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "qgemm/Dialect/QGemm/IR/QGemm.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

static RankedTensorType getType(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

/// Blocks run along the last dimension, so all others are rows.
static Value flatten(Emitter &b, Value tensor) {
  return toMatrix(b, tensor, getType(tensor).getRank() - 1);
}

/// `matrix` in the shape of `result`, which has the rows of `like`.
static Value unflatten(Emitter &b, Value matrix, Value result, Value like) {
  RankedTensorType type = getType(result);
  SmallVector<OpFoldResult> sizes;
  for (int64_t dim : llvm::seq(type.getRank())) {
    if (!type.isDynamicDim(dim))
      sizes.push_back(b.getIndexAttr(type.getDimSize(dim)));
    else if (dim + 1 < type.getRank())
      sizes.push_back(b.make<tensor::DimOp>(like, dim).getResult());
    else
      sizes.push_back(b.make<tensor::DimOp>(matrix, kColumn).getResult());
  }
  return fromMatrix(b, matrix, type, type.getRank() - 1, sizes);
}

static BlockAttr getBlock(Emitter &b, tosa::BlockSize size) {
  return b.getAttr<BlockAttr>(1, tosa::BlockSizeAttr::getBlockSizeValue(size));
}

static ClauseAttr getClause(Emitter &b, tosa::BlockSize size) {
  return b.getAttr<ClauseAttr>(Encoding::Signed, 0, BlockAttr(),
                               b.getArrayAttr(getBlock(b, size)), 0, 0);
}

static SmallVector<Value> convert(Emitter &b, tosa::CastFromBlockScaledOp op) {
  Value data = flatten(b, op.getInputData());
  Value values = b.make<DequantizeOp>(
      withElement(data, getElementTypeOrSelf(op.getType())), data,
      flatten(b, op.getInputScale()), getClause(b, op.getBlockSize()));
  return {unflatten(b, values, op, op.getInputData())};
}

/// TOSA takes its rule for scales from the MX specification.
static SmallVector<Value> convert(Emitter &b, tosa::CastToBlockScaledOp op) {
  Value input = flatten(b, op.getInputData());
  auto element = cast<FloatType>(getElementTypeOrSelf(op.getOutputData()));
  BlockAttr block = getBlock(b, op.getBlockSize());
  Point grid;
  for (unsigned axis : {kRow, kColumn})
    grid[axis] = block.countBlocks(axis, getType(input).getDimSize(axis));
  double largest =
      APFloat::getLargest(element.getFloatSemantics()).convertToDouble();
  Value scales = b.make<FindScaleOp>(
      getType(op.getOutputScale()).clone(grid), ScaleRule::Floor, input, block,
      APFloat(static_cast<float>(largest)), Value(), FloatAttr(), FloatAttr(),
      FloatAttr(), IntegerAttr());
  Value data = b.make<QuantizeOp>(withElement(input, element), input, scales,
                                  getClause(b, op.getBlockSize()),
                                  Rounding::NearestEven, FloatAttr());
  return {unflatten(b, data, op.getOutputData(), op.getInputData()),
          unflatten(b, scales, op.getOutputScale(), op.getInputData())};
}

static SmallVector<Value> convert(Emitter &b, tosa::MatmulTBlockScaledOp op) {
  ClauseAttr clause = getClause(b, op.getBlockSize());
  Type element = getElementTypeOrSelf(op.getType());
  auto multiply = [&](function_ref<Value(Value)> getMatrix) -> Value {
    auto read = [&](Value data, Value scales) {
      Value codes = getMatrix(data);
      return Operand(codes, getMatrix(scales), clause);
    };
    Operand lhs = read(op.getAData(), op.getAScale());
    Operand rhs = read(op.getBData(), op.getBScale());
    return b.make<MatmulOp>(lhs, rhs,
                            makeZeros(b, element, lhs.data, rhs.data));
  };
  if (getType(op.getBData()).getDimSize(0) == 1)
    return {unflatten(b, multiply([&](Value all) { return flatten(b, all); }),
                      op, op.getAData())};

  auto getSizes = [&](Value tensor) {
    return tensor::getMixedSizes(b, b.getLoc(), tensor);
  };
  SmallVector<OpFoldResult> sizes = getSizes(op.getAData());
  sizes.back() = getSizes(op.getBData())[1];
  Value results = b.make<tensor::EmptyOp>(sizes, element);
  SmallVector<OpFoldResult> strides(3, b.getIndexAttr(1));
  auto body = [&](Value batch, ValueRange carried) -> SmallVector<Value> {
    SmallVector<OpFoldResult> offsets(3, b.getIndexAttr(0));
    Value product = multiply([&](Value all) -> Value {
      SmallVector<OpFoldResult> one = getSizes(all);
      // A dynamic batch of B may also turn out to be 1.
      offsets[0] = getType(all).isDynamicDim(0)
                       ? b.rem(batch, cast<Value>(one[0]))
                       : batch;
      one[0] = strides[0];
      return b.make<tensor::ExtractSliceOp>(
          getType(all).clone(getType(all).getShape().drop_front()), all,
          offsets, one, strides);
    });
    offsets[0] = batch;
    sizes[0] = strides[0];
    return {b.make<tensor::InsertSliceOp>(product, carried[0], offsets, sizes,
                                          strides)};
  };
  Value count = b.createOrFold<tensor::DimOp>(op.getAData(), 0);
  results = b.loop(b.index(0), count, 1, results, body).front();
  return {b.createOrFold<tensor::CastOp>(op.getType(), results)};
}

static bool isSupported(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && (isDataType(tensor.getElementType()) ||
                    isScaleType(tensor.getElementType()));
}

static bool hasWideValues(Operation *op) {
  Value values =
      isa<tosa::CastToBlockScaledOp>(op) ? op->getOperand(0) : op->getResult(0);
  return isWide(getElementTypeOrSelf(values));
}

void raising::raiseTosa(RewriterBase &rewriter, Operation *root) {
  auto replace = [&](auto op) {
    if (!llvm::all_of(op->getOperandTypes(), isSupported) ||
        !llvm::all_of(op->getResultTypes(), isSupported) ||
        !hasWideValues(op)) {
      emitRemark(op->getLoc())
          << "not raised, because it needs ranked tensors of narrow floats, "
             "and f32, bf16 or f16 for their values";
      return;
    }
    Emitter b = emitBefore(rewriter, op);
    rewriter.replaceOp(op, convert(b, op));
  };
  root->walk([&](Operation *op) {
    llvm::TypeSwitch<Operation *>(op)
        .Case<tosa::CastFromBlockScaledOp, tosa::CastToBlockScaledOp,
              tosa::MatmulTBlockScaledOp>(replace);
  });
}

void raising::registerTosa(DialectRegistry &registry) {
  registry.insert<tosa::TosaDialect>();
}
