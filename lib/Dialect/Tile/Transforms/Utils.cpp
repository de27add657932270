#include "qgemm/Dialect/Tile/Transforms/Utils.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

void tile::replaceOp(Operation *op, ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
}

void tile::moveLoopBody(Operation *loop, Block *block) {
  Block &body = loop->getRegion(0).front();
  block->getOperations().splice(block->end(), body.getOperations(),
                                body.begin(), std::prev(body.end()));
}

void tile::eraseDeadOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && op->getNumResults() != 0 && isOpTriviallyDead(op))
      op->erase();
  });
}

bool tile::isTile(Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  return type && type.getRank() == 2;
}

ViewOp tile::getViewOf(Value tensor) {
  return tensor.getDefiningOp<AsTensorOp>().getView().getDefiningOp<ViewOp>();
}

Value tile::stretch(Emitter &b, Value tile, Point shape) {
  Type element = getElementTypeOrSelf(tile);
  Point own = getShape(tile);
  if (own[kColumn] != 1 && own[kColumn] != shape[kColumn])
    tile = b.make<RepeatOp>(
        VectorType::get({own[kRow], shape[kColumn]}, element), tile);
  if (getShape(tile) == shape)
    return tile;
  return b.make<vector::BroadcastOp>(VectorType::get(shape, element), tile);
}

Position tile::getStorageSizes(Emitter &b, const Layout &layout, Position sizes,
                               unsigned elementBits) {
  auto getRadix = [&](const Digit &digit) {
    return digit.isLeading() ? b.ceilDiv(sizes[digit.axis], digit.step)
                             : b.index(digit.radix);
  };
  Value length = b.index(1);
  for (const Digit &digit : llvm::drop_begin(layout.digits))
    length = b.mul(length, getRadix(digit));
  const Packing &packing = layout.packing;
  Value bytes = packing.isDense() ? b.ceilDiv(b.mul(length, elementBits), 8)
                                  : b.mul(b.ceilDiv(length, packing.count),
                                          packing.wordBits / 8);
  return {getRadix(layout.digits.front()), bytes};
}

Position tile::getPaddedSizes(Emitter &b, ViewOp view) {
  Position sizes = view.getSizes();
  if (!view.getScratch())
    for (unsigned axis : {kRow, kColumn})
      sizes[axis] = b.roundUp(sizes[axis], view.getLayout().getGranule(axis));
  return sizes;
}

Position tile::getValidSizes(Emitter &b, const ViewPosition &place,
                             Point shape) {
  Position sizes = getPaddedSizes(b, place.view);
  for (unsigned axis : {kRow, kColumn})
    sizes[axis] =
        place.inBounds[axis]
            ? b.index(shape[axis])
            : b.min(b.sub(sizes[axis], place.position[axis]), shape[axis]);
  return sizes;
}

Value tile::reload(Emitter &b, Value value) {
  IRMapping constants;
  for (Value operand : value.getDefiningOp()->getOperands())
    if (auto constant = operand.getDefiningOp<arith::ConstantOp>())
      b.clone(*constant, constants);
  return b.clone(*value.getDefiningOp(), constants)->getResult(0);
}

Position tile::getUsefulSizes(Emitter &b, Operation *loop, Point shape) {
  Position sizes = {b.index(shape[kRow]), b.index(shape[kColumn])};
  for (unsigned axis : {kRow, kColumn}) {
    for (auto store : loop->getBlock()->getOps<StoreOp>()) {
      ViewPosition place = store.getPosition();
      if (place.view.getScratch() ||
          getShape(store.getValue())[axis] != shape[axis])
        continue;
      if (!place.inBounds[axis])
        sizes[axis] =
            b.min(b.sub(place.view.getSizes()[axis], place.position[axis]),
                  shape[axis]);
      break;
    }
  }
  return sizes;
}

int64_t TileBuffer::getStride() const {
  return layout.packing.countBytes(layout.getStorageShape(shape)[kColumn],
                                   getElementBits(element));
}

int64_t TileBuffer::countBytes() const {
  return layout.getStorageShape(shape)[kRow] * getStride();
}

Value tile::allocateInKernel(Emitter &b, unsigned addressSpace, int64_t bytes,
                             int64_t alignment) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(
      b.getBlock()->getParent()->getParentOfType<KernelOp>().getBody());
  return b.make<AllocOp>(b.getType<LLVM::LLVMPointerType>(addressSpace), bytes,
                         alignment);
}

Value TileBuffer::allocate(Emitter &b) const {
  constexpr int64_t kCacheLine = 64;
  return allocateInKernel(b, 0, countBytes(), kCacheLine);
}

ViewPosition TileBuffer::getPosition(Emitter &b, Value data,
                                     std::optional<Position> sizes) const {
  if (!sizes)
    sizes = {b.index(shape[kRow]), b.index(shape[kColumn])};
  auto view = b.make<ViewOp>(element, data, b.i64(getStride()), *sizes, layout);
  view.setScratch(true);
  if (swizzle.width)
    view.setSwizzle(swizzle.width);
  Value zero = b.index(0);
  return {view, {zero, zero}};
}

Value TileNumerics::widen(Value value) {
  return b.createOrFold<arith::ExtFOp>(withElement(value, b.getF32Type()),
                                       value);
}

Value TileNumerics::narrow(Value value, FloatType type, Rounding rounding) {
  return b.make<DowncastOp>(withElement(value, type), value, rounding);
}

Value TileNumerics::lookUp(Value codes, ArrayRef<float> table, Type type) {
  return b.make<LookupOp>(withElement(codes, type), codes, table);
}

/// As floats, in the one shape that the finest of them has.
static SmallVector<Value, 2> alignLevels(Emitter &b, ArrayRef<Grid> levels) {
  Point common = {1, 1};
  for (const Grid &level : levels)
    for (unsigned axis : {kRow, kColumn})
      common[axis] = std::max(common[axis], getShape(level.values)[axis]);
  return llvm::map_to_vector<2>(levels, [&](const Grid &level) {
    Value values = readLevel(b, level.values, level.encoding);
    return getShape(values) == common
               ? values
               : stretch(b, TileNumerics(b).toF32(values), common);
  });
}

Scaling tile::getScaling(Emitter &b, const Operand &operand, Point shape) {
  Scaling scaling{operand.encoding, operand.constantZero};
  if (operand.zeros)
    scaling.zeros = stretch(b, operand.zeros->values, shape);
  scaling.scales = alignLevels(b, operand.scales);
  scaling.minimums = alignLevels(b, operand.minimums);
  if (operand.highBits)
    scaling.highBits = operand.highBits->values;
  scaling.table = operand.table;
  scaling.spread = [&b, shape](Value value) {
    return stretch(b, value, shape);
  };
  return scaling;
}

Value tile::decodeGenerically(Emitter &b, DecodeOp op) {
  TileNumerics numerics(b);
  Type type = getElementTypeOrSelf(op.getType());
  Scaling scaling{op.getEncoding(), static_cast<int64_t>(op.getZero())};
  scaling.highBits = op.getHigh();
  Value values = numerics.dequantize(op.getInput(), scaling);
  if (type.isInteger())
    return b.make<arith::FPToSIOp>(op.getType(), values);
  return numerics.fromF32(b.div(values, getDecodingFactor(op)), type);
}
