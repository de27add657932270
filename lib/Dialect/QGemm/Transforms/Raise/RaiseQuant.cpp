// The casts of the quant dialect, whose types hold constant scales and zero
// points. Only those that lead to a contraction are touched.

#include "Raise.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "qgemm/Dialect/QGemm/IR/QGemm.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

namespace {
/// A quantized type, with a block size for each dimension (0 for all of it).
struct Parameters {
  SmallVector<int64_t> blocks;
  SmallVector<double> scales;
  SmallVector<int64_t> zeros;
};
} // namespace

static std::optional<Parameters> readParameters(RankedTensorType type) {
  Parameters read{SmallVector<int64_t>(type.getRank(), BlockAttr::kWhole)};
  Type element = type.getElementType();
  if (auto uniform = dyn_cast<quant::UniformQuantizedType>(element)) {
    read.scales = {uniform.getScale()};
    read.zeros = {uniform.getZeroPoint()};
  } else if (auto axis =
                 dyn_cast<quant::UniformQuantizedPerAxisType>(element)) {
    read.blocks[axis.getQuantizedDimension()] = 1;
    llvm::append_range(read.scales, axis.getScales());
    llvm::append_range(read.zeros, axis.getZeroPoints());
  } else if (auto blocked =
                 dyn_cast<quant::UniformQuantizedSubChannelType>(element)) {
    for (auto [dim, size] : blocked.getBlockSizeInfo())
      read.blocks[dim] = size;
    for (const APFloat &scale : blocked.getScales().getValues<APFloat>())
      read.scales.push_back(FloatAttr::getValueAsDouble(scale));
    for (const APInt &zero : blocked.getZeroPoints().getValues<APInt>())
      read.zeros.push_back(blocked.isSigned()
                               ? zero.getSExtValue()
                               : static_cast<int64_t>(zero.getZExtValue()));
  } else {
    return std::nullopt;
  }
  return read;
}

namespace {
/// A quantized tensor as a matrix with a clause.
class Quantized {
public:
  /// Nothing unless its parameters vary along the first and last dimensions
  /// alone, and fit a clause.
  static std::optional<Quantized> read(Type type);

  /// Adds the constant grids and the encoding to `data`.
  Operand describe(Emitter &b, Value data) const;
  bool usesEveryCode() const;

  RankedTensorType storage;
  int64_t rowRank;

private:
  quant::QuantizedType element;
  Parameters parameters;
  Point block, grid;
};
} // namespace

std::optional<Quantized> Quantized::read(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getRank() == 0)
    return std::nullopt;
  std::optional<Parameters> parameters = readParameters(tensor);
  if (!parameters)
    return std::nullopt;
  Quantized found;
  found.element = cast<quant::QuantizedType>(tensor.getElementType());
  found.parameters = *parameters;
  unsigned bits = found.element.getStorageTypeIntegralWidth();
  found.storage = tensor.clone(IntegerType::get(type.getContext(), bits));

  ArrayRef<int64_t> blocks = parameters->blocks;
  bool hasRows = blocks.size() > 1 && blocks.front() != 0;
  found.rowRank = hasRows ? 1 : tensor.getRank() - 1;
  found.block = {hasRows ? blocks.front() : 0, blocks.back()};
  if (llvm::count(blocks, 0) + llvm::count_if(found.block, llvm::identity()) !=
          tensor.getRank() ||
      (blocks.size() > 2 && hasRows && blocks.back() != 0) ||
      !isa<IntegerType>(found.element.getStorageType()) ||
      !isDataType(found.storage.getElementType()) ||
      !isWide(found.element.getExpressedType()))
    return std::nullopt;

  int64_t count = std::ssize(parameters->scales);
  found.grid = {hasRows ? count : 1, hasRows ? 1 : count};
  if (hasRows && blocks.back() != 0) {
    auto blocked = cast<quant::UniformQuantizedSubChannelType>(found.element);
    ArrayRef<int64_t> shape = blocked.getScales().getType().getShape();
    found.grid = {shape.front(), shape.back()};
  }
  bool zerosFit = llvm::all_of(parameters->zeros, [&](int64_t zero) {
    return found.element.isSigned() ? llvm::isIntN(bits, zero)
                                    : llvm::isUIntN(bits, zero);
  });
  return zerosFit ? std::optional(found) : std::nullopt;
}

bool Quantized::usesEveryCode() const {
  return element.getStorageTypeMax() - element.getStorageTypeMin() + 1 ==
         int64_t{1} << element.getStorageTypeIntegralWidth();
}

Operand Quantized::describe(Emitter &b, Value data) const {
  auto makeGrid = [&](Type type, const auto &values) -> Grid {
    return {b.make<arith::ConstantOp>(DenseElementsAttr::get(
                RankedTensorType::get(grid, type), ArrayRef(values))),
            b.getAttr<BlockAttr>(block[kRow], block[kColumn])};
  };
  Operand operand = getPlainOperand(data);
  if (!element.isSigned())
    operand.encoding = Encoding::Unsigned;
  if (llvm::all_equal(parameters.zeros))
    operand.constantZero = parameters.zeros.front();
  else
    operand.zeros =
        makeGrid(storage.getElementType(),
                 llvm::map_to_vector(parameters.zeros, [&](int64_t zero) {
                   return APInt(storage.getElementTypeBitWidth(), zero,
                                element.isSigned());
                 }));
  operand.scales = {
      makeGrid(b.getF32Type(), llvm::to_vector_of<float>(parameters.scales))};
  return operand;
}

static bool feedsContraction(Value value) {
  llvm::SetVector<Operation *> users(value.user_begin(), value.user_end());
  for (size_t i = 0; i < users.size(); ++i) {
    auto loops = dyn_cast<linalg::LinalgOp>(users[i]);
    if (loops && Contraction::match(loops))
      return true;
    if (isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::CastOp>(
            users[i]) ||
        (loops && loops.getNumReductionLoops() == 0 &&
         loops.getNumDpsInputs() == 1))
      users.insert_range(users[i]->getUsers());
  }
  return false;
}

/// The codes of `source` as a matrix. `shaped` becomes a tensor of its shape.
static Value getCodes(Emitter &b, const Quantized &type, Value source,
                      Value &shaped) {
  auto cast = source.getDefiningOp<quant::QuantizeCastOp>();
  // qgemm.quantize saturates at the ends of its type, and nowhere else.
  if (!cast || !type.usesEveryCode()) {
    shaped = b.createOrFold<quant::StorageCastOp>(type.storage, source);
    return toMatrix(b, shaped, type.rowRank);
  }
  shaped = cast.getInput();
  Value input = toMatrix(b, shaped, type.rowRank);
  Operand clause = type.describe(b, input);
  return b.make<QuantizeOp>(withElement(input, type.storage.getElementType()),
                            input, clause.getGrids(), clause.getClause(),
                            Rounding::NearestEven, FloatAttr());
}

void raising::raiseQuantCasts(RewriterBase &rewriter, Operation *root) {
  root->walk([&](quant::DequantizeCastOp op) {
    if (!feedsContraction(op))
      return;
    std::optional<Quantized> type = Quantized::read(op.getInput().getType());
    if (!type) {
      emitRemark(op.getLoc())
          << "not raised, because it needs integers of 2, 4 or 8 bits, zero "
             "points in their range, and blocks of rows and columns";
      return;
    }
    Emitter b = emitBefore(rewriter, op);
    Value shaped;
    Operand operand =
        type->describe(b, getCodes(b, *type, op.getInput(), shaped));
    auto result = cast<RankedTensorType>(op.getType());
    Value values = b.make<DequantizeOp>(
        withElement(operand.data, result.getElementType()), operand.data,
        operand.getGrids(), operand.getClause());
    SmallVector<OpFoldResult> sizes;
    if (result.getRank() != 2)
      sizes = tensor::getMixedSizes(b, b.getLoc(), shaped);
    rewriter.replaceAllUsesWith(
        op, fromMatrix(b, values, result, type->rowRank, sizes));
    eraseIfUnused(rewriter, op.getOperation());
  });
}
