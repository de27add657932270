#include "OperandCopy.h"

#include "qgemm/Dialect/Tile/Transforms/Sizes.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

/// Memory as a row-major matrix of `unit`s. Its sizes are computed outside the
/// kernel, where TMA needs them.
static ViewOp viewStorage(Emitter &b, KernelOp kernel, ViewOp view, Type unit) {
  Emitter host(kernel);
  Position sizes =
      getStorageSizes(host, view.getLayout(), view.getSizes(), view.getBits());
  // A coordinate has 32 bits and a sign, and a tile may reach past the end.
  constexpr int64_t kMostBytes = INT32_MAX - UINT16_MAX;
  require(host, "the number of bytes in a row of a GPU product's operand",
          sizes[kColumn], host.index(0), host.index(kMostBytes));
  sizes[kColumn] = host.div(sizes[kColumn], getElementBits(unit) / 8);
  return b.make<ViewOp>(unit, view.getData(), view.getStride(), sizes,
                        Layout::rowMajor());
}

/// How far along K a load is from the first step of its stage.
static int64_t getOffset(LoadOp load) {
  auto sum = load.getColumn().getDefiningOp<arith::AddIOp>();
  return sum ? getConstantIntValue(sum.getRhs()).value_or(0) : 0;
}

TileLoad nvidia::describeLoad(LoadOp load) {
  ViewOp view = load.getPosition().view;
  return {.source = view,
          .element = view.getElementType(),
          .layout = view.getLayout(),
          .block = load.getBlockAttr(),
          .height = getShape(load)[kRow],
          .rows = IndexMap::of(load, kRow),
          .columns = IndexMap::of(load, kColumn),
          .isWeights = load.getWeights(),
          .startsOnTile = isa<BlockArgument>(load.getRow()),
          .columnsInBounds = load.getColumnsInBounds()};
}

OperandCopy::OperandCopy(StageLayout layout, ArrayRef<LoadOp> all)
    : StageLayout(std::move(layout)),
      loadOps(llvm::map_to_vector(loads, [&](size_t i) { return all[i]; })),
      first(loadOps.front()), isWeights(first.getWeights()),
      schedule(getSchedule(first)) {}

LoadOp OperandCopy::loadFromSource(Emitter &b) const {
  ViewPosition place = first.getPosition();
  BlockAttr block = first.getBlockAttr();
  Point origin, step, size;
  for (unsigned axis : {kRow, kColumn}) {
    IndexMap map = IndexMap::of(first, axis);
    if (axis == kRow && map != rows) {
      place.position[axis] =
          b.mul(place.position[axis], std::exchange(map, rows).step);
      place.inBounds[axis] = false;
    }
    place.position[axis] = b.div(place.position[axis], runs[axis]);
    origin[axis] = map.origin;
    step[axis] = map.step * runs[axis];
    size[axis] = block ? block.getSize(axis) : 1;
    // Where a run is a block, the entries are neighbours.
    if (size[axis] == runs[axis] && runs[axis] > 1) {
      origin[axis] /= size[axis];
      step[axis] = size[axis] = 1;
    }
  }
  auto load = b.make<LoadOp>(place, buffer.shape);
  if (origin != Point{0, 0})
    load.setOrigin(ArrayRef<int64_t>(origin));
  if (step != Point{1, 1})
    load.setStep(ArrayRef<int64_t>(step));
  if (block)
    load.setBlockAttr(b.getAttr<BlockAttr>(size[kRow], size[kColumn]));
  return load;
}

void OperandCopy::fillWithBoxes(Emitter &b, Value stage) const {
  ViewPosition tile = first.getPosition();
  Layout storage = tile.view.getLayout();
  const Digit &down = storage.digits[0], &across = storage.digits[1];
  int64_t unitBytes =
      boxes->bytes <= TmaBoxes::kMostUnits ? 1 : TmaBoxes::kWideUnitBytes;
  TileBuffer box{b.getIntegerType(8 * unitBytes),
                 {boxes->rows, boxes->bytes / unitBytes}};
  box.swizzle = boxes->swizzle;
  // Where the stage has padding that memory lacks, cp.async steps over it.
  bool isSpread = buffer.layout.packing != storage.packing;
  if (isSpread) {
    box.layout.packing = {2 * tile.view.getBits(), 8 * Swizzle::kChunkBytes};
    box.shape[kColumn] = boxes->bytes * tile.view.getBits() / 8;
  }

  bool keepsSlice = storage.digits == Layout::rowMajor().digits;
  if (int64_t step = IndexMap::of(first, kRow).step; !keepsSlice) {
    tile.position[kRow] = b.add(b.mul(tile.position[kRow], step), rows.origin);
    tile.inBounds[kRow] &= step == 1;
  }
  auto [bytes, indices] = getBytesPerIndex(storage, tile.view.getBits());
  // Whole steps of the digit, in whole bytes.
  int64_t granule = std::lcm(across.step, indices);
  Value row = b.div(tile.position[down.axis], down.step);
  Value column = b.div(b.mul(b.div(tile.position[across.axis], granule),
                             granule / indices * bytes),
                       unitBytes);
  ViewOp source = viewStorage(b, first->getParentOfType<KernelOp>(), tile.view,
                              box.element);

  bool splitsRows =
      keepsSlice || isReadTransposed(storage, tile.view.getBits());
  std::optional<Engine> engine;
  // A copy engine cannot gather.
  if (schedule.copy == CopyMethod::Async || isSpread ||
      source.getData().getDefiningOp<IndirectOp>())
    engine = Engine::Async;
  else if (schedule.copy == CopyMethod::Bulk)
    engine = schedule.cluster > 1 && !isWeights && splitsRows
                 ? Engine::Multicast
                 : Engine::Bulk;
  for (int64_t i : llvm::seq(boxes->count)) {
    auto load = b.make<LoadOp>(
        ViewPosition{source,
                     {row, b.add(column, i * box.shape[kColumn])},
                     {tile.inBounds[down.axis], tile.inBounds[across.axis]}},
        box.shape);
    if (keepsSlice && rows != IndexMap()) {
      load.setOrigin(ArrayRef<int64_t>{rows.origin, 0});
      load.setStep(ArrayRef<int64_t>{rows.step, 1});
    }
    auto copy = b.make<StoreOp>(
        load, box.getPosition(b, b.advance(stage, i * box.countBytes())));
    copy.setEngine(engine);
    copy.setLooseRows(schedule.copy == CopyMethod::Bulk && down.axis == kRow);
    copy.setWeights(isWeights);
  }
}

void OperandCopy::fill(Emitter &b, Value stage) const {
  if (boxes)
    return fillWithBoxes(b, stage);
  auto copy = b.make<StoreOp>(loadFromSource(b), buffer.getPosition(b, stage));
  // cp.async takes scales in any order and with any stride, which TMA does not.
  if (first.getBlock() && schedule.copy != CopyMethod::Plain &&
      buffer.layout.packing.isDense())
    copy.setEngine(Engine::Async);
  copy.setWeights(isWeights);
}

/// Repeats each column as late as it can, so that a conversion is made once for
/// each entry.
static void replaceByRepeat(Value tile, Value entries) {
  Operation *user =
      tile.hasOneUse() && tile.use_begin()->getOperandNumber() == 0
          ? *tile.user_begin()
          : nullptr;
  SplatElementsAttr constant;
  bool isScaled = isa_and_present<arith::MulFOp>(user) &&
                  matchPattern(user->getOperand(1), m_Constant(&constant));
  if (isScaled || isa_and_present<DecodeOp, DowncastOp, arith::ExtFOp>(user)) {
    Emitter b(user);
    Value factor = isScaled ? b.make<arith::ConstantOp>(constant.resizeSplat(
                                  cast<ShapedType>(entries.getType())))
                            : Value();
    Operation *copy = b.clone(*user);
    copy->setOperand(0, entries);
    if (factor)
      copy->setOperand(1, factor);
    copy->getResult(0).setType(
        withElement(entries, getElementTypeOrSelf(user->getResult(0))));
    replaceByRepeat(user->getResult(0), copy->getResult(0));
    return user->erase();
  }
  Emitter b(entries.getDefiningOp());
  b.setInsertionPointAfterValue(entries);
  tile.replaceAllUsesWith(stretch(b, entries, getShape(tile)));
}

void OperandCopy::serve(Emitter &b, Value stage) const {
  // A lane's part of an instruction's operand lies within a run this long.
  constexpr int64_t kLaneRun = 16;
  ViewPosition place = buffer.getPosition(b, stage);
  for (LoadOp load : loadOps) {
    Point shape = getShape(load), block = runs;
    int64_t offset = getOffset(load);
    if (runs[kColumn] % kLaneRun == 0 || shape[kColumn] == 1) {
      shape[kColumn] = llvm::divideCeilSigned(shape[kColumn], runs[kColumn]);
      offset /= runs[kColumn];
      block[kColumn] = 1;
    }
    place.position[kColumn] = b.index(offset);
    auto served = b.make<LoadOp>(place, shape);
    if (block != Point{1, 1})
      served.setBlockAttr(b.getAttr<BlockAttr>(block[kRow], block[kColumn]));
    if (IndexMap wanted = IndexMap::of(load, kRow); wanted != rows) {
      served.setOrigin(ArrayRef<int64_t>{wanted.origin - rows.origin, 0});
      served.setStep(ArrayRef<int64_t>{wanted.step, 1});
    }
    if (shape == getShape(load))
      load.replaceAllUsesWith(served.getResult());
    else
      replaceByRepeat(load, served);
  }
}
