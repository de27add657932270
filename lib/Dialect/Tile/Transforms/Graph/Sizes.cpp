#include "qgemm/Dialect/Tile/Transforms/Sizes.h"

#include "qgemm/Dialect/Tile/Transforms/Batches.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Limits.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

static Position withDynamicSizes(Emitter &b, Value tensor, ValueRange dynamic) {
  Position sizes;
  size_t used = 0;
  for (auto [size, known] : llvm::zip(sizes, getShape(tensor)))
    size = ShapedType::isDynamic(known) ? dynamic[used++] : b.index(known);
  return sizes;
}

Position tile::countBlocks(Emitter &b, Position sizes, BlockAttr block,
                           Point origin) {
  for (unsigned axis : {kRow, kColumn})
    sizes[axis] =
        block.isWhole(axis)
            ? b.index(1)
            : b.ceilDiv(b.add(sizes[axis], origin[axis]), block.getSize(axis));
  return sizes;
}

namespace {
/// It visits each tensor once, however many paths lead there.
class SizeFinder {
public:
  explicit SizeFinder(Emitter &b) : b(b) {}

  Position get(Value tensor);
  Position getPacked(const Layout &layout, Value matrix);
  std::optional<Position> infer(OpResult result);

private:
  Emitter &b;
  DenseMap<Value, Position> known;
};
} // namespace

/// Each op of a long epilogue would otherwise make constants for all before it.
static Value skipArithmetic(Value tensor) {
  for (Operation *op = tensor.getDefiningOp();
       op && isArithmetic(op) &&
       getShape(op->getOperands().back()) == getShape(tensor);
       op = tensor.getDefiningOp())
    tensor = op->getOperands().back();
  return tensor;
}

Position SizeFinder::getPacked(const Layout &layout, Value matrix) {
  unsigned bits = getElementBits(matrix.getType());
  Position sizes = getStorageSizes(b, layout, get(matrix), bits);
  return {sizes[kRow], b.div(sizes[kColumn], llvm::divideCeil(bits, 8))};
}

std::optional<Position> SizeFinder::infer(OpResult result) {
  Operation *op = result.getOwner();
  if (isArithmetic(op))
    return get(skipArithmetic(op->getOperands().back()));
  return llvm::TypeSwitch<Operation *, std::optional<Position>>(op)
      .Case<MatmulOp, ScaledDotOp>([&](auto product) -> Position {
        return {get(product.getLhs())[kRow], get(product.getRhs())[kRow]};
      })
      .Case<GroupEnterOp, GroupExitOp>([&](auto marker) -> Position {
        Position sizes = get(marker.getInput());
        return {marker.getType().getRank() < 2 ? b.index(1) : sizes[kRow],
                marker.getType().getRank() < 1 ? b.index(1) : sizes[kColumn]};
      })
      .Case([&](BatchSelectOp choice) -> Position {
        std::array<SmallVector<Value>, 2> each;
        for (Value input : choice.getInputs())
          for (auto [list, size] : llvm::zip(each, get(input)))
            list.push_back(size);
        return {choose(b, each[kRow]), choose(b, each[kColumn])};
      })
      .Case([&](BatchExtractOp one) {
        Position sizes = get(one.getInput());
        for (Value &size : sizes)
          size = pick(b, size, one.getProblem());
        return sizes;
      })
      .Case<QuantizeOp, DequantizeOp, HadamardOp, tensor::CastOp>(
          [&](Operation *same) { return get(same->getOperand(0)); })
      .Case([&](FindScaleOp find) {
        return countBlocks(b, get(find.getInput()), find.getBlock(), {});
      })
      .Case([&](ReduceBlocksOp reduce) {
        Position sizes =
            countBlocks(b, get(reduce.getInput()),
                        b.getAttr<BlockAttr>(1, reduce.getLength()), {});
        if (reduce.getTransposed())
          std::swap(sizes[kRow], sizes[kColumn]);
        return sizes;
      })
      .Case<TopKOp, tensor::ConcatOp>(
          [&](Operation *) -> std::optional<Position> {
            int64_t columns = getShape(result)[kColumn];
            if (ShapedType::isDynamic(columns))
              return std::nullopt;
            return Position{get(op->getOperand(0))[kRow], b.index(columns)};
          })
      .Case([&](ReshapeOp reshape) -> Position {
        int64_t from = getShape(reshape.getInput())[kColumn],
                to = getShape(reshape)[kColumn];
        Value rows = get(reshape.getInput())[kRow];
        return {from > to ? b.mul(rows, from / to) : b.div(rows, to / from),
                b.index(to)};
      })
      .Case<GatherOp, GatherSumOp>([&](auto gather) -> Position {
        Value indices = gather.getIndices();
        bool isVector = cast<ShapedType>(indices.getType()).getRank() == 1;
        return {get(indices)[isVector ? kColumn : kRow],
                get(gather.getSource())[kColumn]};
      })
      .Case([&](RouteOp route) -> Position {
        Position ids = get(route.getIds());
        if (result == route.getPlaces())
          return ids;
        return {b.index(1), result == route.getRows()
                                ? b.mul(ids[kRow], ids[kColumn])
                                : b.index(getShape(result)[kColumn])};
      })
      .Case([&](PackOp pack) {
        return getPacked(pack.getStorageLayout(), pack.getInput());
      })
      .Case([&](UnpackOp unpack) {
        return withDynamicSizes(b, result, unpack.getSizes());
      })
      .Case<tensor::SplatOp, tensor::EmptyOp>([&](auto source) {
        return withDynamicSizes(b, result, source.getDynamicSizes());
      })
      .Case([&](tensor::ExtractSliceOp slice) -> std::optional<Position> {
        if (!getColumnSlice(slice))
          return std::nullopt;
        return withDynamicSizes(b, result, slice.getSizes());
      })
      .Case([&](linalg::LinalgOp loops) -> std::optional<Position> {
        if (op->getNumResults() != 1)
          return std::nullopt;
        return get(loops.getDpsInits().front());
      })
      .Case([&](arith::ConstantOp) { return withDynamicSizes(b, result, {}); })
      .Case([&](AsTensorOp read) { return getViewOf(read).getSizes(); })
      .Default(std::nullopt);
}

Position SizeFinder::get(Value tensor) {
  if (auto earlier = known.find(tensor); earlier != known.end())
    return earlier->second;
  Point shape = getShape(tensor);
  std::optional<Position> inferred;
  Operation *op = tensor.getDefiningOp();
  if (auto fused = dyn_cast_if_present<FusedOp>(op))
    return get(getYielded(fused, tensor));
  if (op && llvm::any_of(shape, ShapedType::isDynamic) &&
      (hasMatricesOnly(op) || isMarker(op)))
    inferred = infer(cast<OpResult>(tensor));
  Position sizes;
  int64_t rank = cast<ShapedType>(tensor.getType()).getRank();
  for (unsigned axis : {kRow, kColumn}) {
    if (ShapedType::isStatic(shape[axis]))
      sizes[axis] = b.index(shape[axis]);
    else if (inferred)
      sizes[axis] = (*inferred)[axis];
    else
      sizes[axis] = b.make<tensor::DimOp>(tensor, axis + rank - 2);
  }
  return known[tensor] = sizes;
}

Position tile::getSizes(Emitter &b, Value tensor) {
  return SizeFinder(b).get(tensor);
}

Position tile::getPackedSizes(Emitter &b, const Layout &layout, Value matrix) {
  return SizeFinder(b).getPacked(layout, matrix);
}

std::optional<Position> tile::inferSizes(Emitter &b, OpResult result) {
  return SizeFinder(b).infer(result);
}

Value tile::getStackSize(Emitter &b, Value tensor) {
  if (cast<ShapedType>(tensor.getType()).getRank() != 3)
    return nullptr;
  if (auto leave = tensor.getDefiningOp<GroupExitOp>())
    return leave.getGroups().getDefiningOp<GroupsOp>().getCount();
  return b.createOrFold<tensor::DimOp>(tensor, 0);
}

SmallVector<Value> tile::getDynamicSizes(Emitter &b, Value tensor) {
  SmallVector<Value> dynamic;
  for (auto [size, known] : llvm::zip(getSizes(b, tensor), getShape(tensor)))
    if (ShapedType::isDynamic(known))
      dynamic.push_back(size);
  return dynamic;
}

void tile::resolveSizes(Operation *root) {
  for (auto dim : collect<tensor::DimOp>(root)) {
    std::optional<unsigned> axis = getAxis(dim);
    Emitter b(dim);
    if (axis && dim.getSource().getDefiningOp())
      replaceOp(dim, *axis == kStack ? getStackSize(b, dim.getSource())
                                     : getSizes(b, dim.getSource())[*axis]);
  }
}

std::string tile::describe(const Twine &role, Value tensor) {
  while (isa_and_present<UnpackOp, tensor::CastOp, GroupEnterOp>(
      tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(
        tensor.getDefiningOp<GroupEnterOp>() ? 1 : 0);
  auto argument = dyn_cast<BlockArgument>(tensor);
  auto function =
      argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp())
               : nullptr;
  if (auto name = function
                      ? function.getArgAttrOfType<StringAttr>(
                            argument.getArgNumber(), QGemmDialect::kNameAttr)
                      : nullptr)
    return (role + " ('" + name.getValue() + "')").str();
  return role.str();
}

void tile::require(Emitter &b, const Twine &what, Value found, Value least,
                   Value most) {
  auto holds = [&](Value lhs, Value rhs) {
    return getConstantIntValue(b.le(lhs, rhs)).value_or(0) != 0;
  };
  if (!holds(least, found) || !holds(found, most))
    b.make<RequireOp>(b.getStringAttr(what), found, least, most);
}

static std::string nameAxis(unsigned axis, const Twine &what) {
  return ((axis == kRow ? "the row count of " : "the column count of ") + what)
      .str();
}

void tile::requireSizes(Emitter &b, const Twine &what, Position found,
                        Position wanted) {
  for (unsigned axis : {kRow, kColumn})
    require(b, nameAxis(axis, what), found[axis], wanted[axis], wanted[axis]);
}

void tile::requireSizesInRange(Emitter &b, const Twine &what, Position found) {
  for (unsigned axis : {kRow, kColumn})
    require(b, nameAxis(axis, what), found[axis], b.index(0),
            b.index(kMaxSize));
}
