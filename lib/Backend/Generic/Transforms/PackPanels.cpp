// Packing, as in BLIS. Decodes a matmul's operands once, into buffers that stay
// in cache and that the instruction reads in order. The buffers are padded with
// zeros, so the multiplying loop needs no bounds checks.
//
//   for k { dot(decode(a), decode(w)) }
//     =>
//   for k0 step stages { for k { store decode(a), decode(w) }; for k { dot } }

#include "../Schedule/Packing.h"
#include "KOrder.h"
#include "Passes.h"
#include "RowSums.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Backend/Generic/CpuBackend.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::generic {
#define GEN_PASS_DEF_PACKPANELS
#include "Passes.h.inc"

namespace {

/// Narrow activations decode best as a whole vector of bytes.
constexpr int64_t kShortestCopy = 32;

/// The most that qgeneric-peel-k-loop leaves to a loop with checks.
constexpr int64_t kLongestEnd = 256;

/// Splits `loop` into runs of `count` steps. Returns the loop within a run,
/// which counts from zero.
scf::ForOp stripMine(scf::ForOp loop, int64_t count) {
  Emitter b(loop);
  Value run = b.mul(loop.getStep(), count), end = loop.getUpperBound();
  SmallVector<Value> within;
  auto moveBody = [&](Value k, ValueRange carried) {
    loop.getInductionVar().replaceAllUsesWith(k);
    for (auto [old, sum] : llvm::zip(loop.getRegionIterArgs(), carried))
      old.replaceAllUsesWith(sum);
    moveLoopBody(loop, b.getBlock());
    return llvm::to_vector(loop.getYieldedValues());
  };
  replaceOp(loop, b.loop(loop.getLowerBound(), end, run, loop.getInitArgs(),
                         [&](Value start, ValueRange totals) {
                           return within = b.loop(
                                      b.index(0), b.min(b.sub(end, start), run),
                                      loop.getStep(), totals,
                                      [&](Value offset, ValueRange carried) {
                                        return moveBody(b.add(start, offset),
                                                        carried);
                                      });
                         }));
  return within.front().getDefiningOp<scf::ForOp>();
}

/// Moves the stores of `loop` into a copy of it that runs first.
void splitOffStores(scf::ForOp loop) {
  Emitter b(loop);
  b.loop(loop.getLowerBound(), loop.getUpperBound(), loop.getStep(),
         [&](Value offset) {
           IRMapping copies;
           copies.map(loop.getInductionVar(), offset);
           copies.map(loop.getRegionIterArgs(), loop.getInitArgs());
           for (Operation &op : loop.getBody()->without_terminator())
             b.clone(op, copies);
         });
  for (auto store : collect<StoreOp>(loop))
    store.erase();
}

/// Decoding would gather the scale of each row of the weights again for every
/// vector. They are copied next to each other before the loop.
void hoistRowScales(scf::ForOp loop) {
  for (auto load : llvm::to_vector(loop.getOps<LoadOp>())) {
    Point shape = getShape(load);
    if (!load.getWeights() || shape[kRow] == 1 || !load.getBlockAttr() ||
        !load.getBlockAttr().isWhole(kColumn) ||
        getElementBits(load.getType()) < 8)
      continue;
    Emitter b(loop);
    Value rows = getUsefulSizes(b, loop, getShape(loop.getResult(0)))[kColumn];
    TileBuffer buffer{getElementTypeOrSelf(load.getType()), shape,
                      Layout::rowMajor().transposed()};
    ViewPosition place =
        buffer.getPosition(b, buffer.allocate(b), Position{rows, b.index(1)});
    auto hoisted = reload(b, load).getDefiningOp<LoadOp>();
    hoisted.setRowsInBounds(false);
    b.make<StoreOp>(hoisted, place,
                    Point{getSchedule(loop).vector[kColumn], 1});
    b.setInsertionPoint(load);
    replaceOp(load, b.make<LoadOp>(place, shape).getResult());
  }
}

/// The padding of a partial vector has scales of zero bits, and in E8M0 those
/// are subnormal, which is slow to multiply by. They become zero.
void maskPaddedScales(scf::ForOp loop) {
  for (auto scales : llvm::to_vector(loop.getOps<vector::TransposeOp>())) {
    auto load = findSource<LoadOp>(scales);
    if (!load || !isa<Float8E8M0FNUType>(load.getType().getElementType()) ||
        getShape(scales)[kColumn] == 1)
      continue;
    std::optional<int64_t> rows =
        getConstantIntValue(load.getPosition().view.getRows());
    if (!rows || *rows % getColumnsPerVector(getSchedule(loop)) == 0)
      continue;
    Emitter b(loop);
    Value columns =
        getUsefulSizes(b, loop, getShape(loop.getResult(0)))[kColumn];
    b.setInsertionPointAfter(scales);
    auto masked = b.make<MaskOp>(scales, columns);
    scales.getResult().replaceAllUsesExcept(masked, masked);
  }
}

class PanelPacker {
public:
  /// `buffers` are those that earlier loops of the kernel are done with.
  PanelPacker(scf::ForOp loop, SmallVector<AllocOp> &buffers)
      : b(loop), loop(loop), schedule(getSchedule(loop)), buffers(buffers),
        dots(llvm::filter_to_vector(collect<DotOp>(loop),
                                    std::not_fn(multipliesRowSums))),
        steps(KOrder::of(dots.front())), granule(getKGranule(dots.front())) {
    std::optional<int64_t> first = getConstantIntValue(loop.getLowerBound()),
                           end = getConstantIntValue(loop.getUpperBound());
    if (first && end && *first < *end)
      depth = *end - *first;
  }

  void run() {
    bool stagesRhs = schedule.copy == CopyMethod::Plain;
    bool stagesLhs = needsLhsBuffer();
    if (!stagesRhs && !stagesLhs)
      return;
    useful = getUsefulSizes(b, loop, getShape(dots.front()));
    offset = b.index(0);
    if (schedule.stages > 1) {
      loop = stripMine(loop, schedule.stages);
      offset = loop.getInductionVar();
    }

    int64_t lanes = getColumnsPerVector(schedule);
    for (DotOp dot : dots) {
      // A second product of the same activations reads the same buffer.
      if (stagesLhs && !findData(dot.getLhs()).getPosition().view.getScratch())
        packOperand(
            dot, dot.getLhs(), useful[kRow], 1,
            {1, std::min(granule, std::max(lanes * steps.k, kShortestCopy))});
      if (stagesRhs && lanes == 1)
        packOperand(dot, getWeights(dot), useful[kColumn], 1, {1, steps.k});
      else if (stagesRhs)
        packOperand(
            dot, getWeights(dot), useful[kColumn],
            lanes * schedule.registers[kColumn],
            {countRowsToDecode(dot), std::max(steps.perRead, 4 * steps.k)});
    }
    if (stagesRhs && dots.front().getRhs().getDefiningOp<WithScalesOp>())
      for (auto load : collect<LoadOp>(loop))
        packSubBlockLevel(load);
    // Only the weights' scales and zero points are turned to lie along a row.
    if (stagesRhs && lanes > 1)
      for (auto grid : collect<vector::TransposeOp>(loop))
        packScales(grid);
    if (schedule.stages > 1)
      splitOffStores(loop);
  }

private:
  /// A buffer pays if it saves decoding or checks, or if many panels read it.
  bool needsLhsBuffer() {
    auto plain = dots.front().getLhs().getDefiningOp<LoadOp>();
    int64_t columns = schedule.tile[kColumn];
    if (schedule.uses<InnerAttr>())
      return !plain && columns > schedule.registers[kColumn];
    if (!plain || steps.stride != 1 ||
        (!plain.getColumnsInBounds() && depth <= kLongestEnd))
      return true;
    return schedule.copy == CopyMethod::Plain &&
           (columns > kMostUnstagedColumns || !plain.getColumnsInBounds());
  }

  /// Two vectors at once stay within a panel of prepacked weights.
  int64_t countRowsToDecode(DotOp dot) const {
    int64_t lanes = schedule.vector[kColumn];
    LoadOp data = findData(dot.getRhs());
    int64_t rows = getPanelRows(data.getPosition().view.getLayout());
    return decodesInPairs(dot) && schedule.registers[kColumn] % 2 == 0 &&
                   rows && rows % (2 * lanes) == 0 && !data.getOrigin()
               ? 2 * lanes
               : lanes;
  }

  /// What the columns that `dot` reads of a buffer are a multiple of.
  int64_t getFilledK(DotOp dot) const {
    if (auto scaled = dot.getRhs().getDefiningOp<WithScalesOp>())
      return getSubBlockIterationK(scaled.getScales());
    // Weights that are not in a buffer are read by whole words.
    return schedule.copy == CopyMethod::Plain ? kShortestStep : granule;
  }

  Value allocate(const TileBuffer &buffer) {
    if (used == buffers.size())
      buffers.emplace_back();
    AllocOp &memory = buffers[used++];
    if (!memory ||
        static_cast<int64_t>(memory.getBytes()) < buffer.countBytes())
      memory = buffer.allocate(b).getDefiningOp<AllocOp>();
    return memory;
  }

  void packOperand(DotOp dot, Value tile, Value rows, int64_t panel,
                   Point vector) {
    b.setInsertionPoint(
        isa<WithScalesOp>(*tile.user_begin()) ? *tile.user_begin() : dot);
    Point shape = getShape(tile);
    int64_t columns = std::min<int64_t>(
        shape[kColumn] * schedule.stages,
        llvm::alignTo(depth, dot.getValidK() ? kLongestEnd : shape[kColumn]));
    TileBuffer buffer{cast<VectorType>(tile.getType()).getElementType(),
                      {shape[kRow], columns},
                      steps.getStorage(panel)};
    Value end = dot.getValidK()
                    ? b.add(offset, b.roundUp(dot.getValidK(), getFilledK(dot)))
                    : b.index(buffer.shape[kColumn]);
    ViewPosition place =
        buffer.getPosition(b, allocate(buffer), Position{rows, end});
    place.position[kColumn] = offset;
    place.inBounds[kColumn] = !dot.getValidK();
    b.make<StoreOp>(tile, place, vector);
    tile.replaceUsesWithIf(b.make<LoadOp>(place, shape), [](OpOperand &use) {
      return isa<DotOp, WithScalesOp>(use.getOwner());
    });
  }

  /// Each register tile would gather a row-major level of sub-blocks again. The
  /// buffer has those of neighbouring rows together, as prepacking would.
  void packSubBlockLevel(LoadOp load) {
    Point shape = getShape(load);
    if (!load.getWeights() || !load.getBlockAttr() || shape[kColumn] == 1 ||
        !load.getType().getElementType().isInteger(8) ||
        getPanelRows(load.getPosition().view.getLayout()))
      return;
    b.setInsertionPoint(load);
    Value entries = loadEachBlock(b, load);
    int64_t count = getShape(entries)[kColumn];
    TileBuffer buffer{b.getI8Type(),
                      {shape[kRow], count * schedule.stages},
                      Layout::rowMajor().transposed()};
    ViewPosition place = buffer.getPosition(
        b, buffer.allocate(b),
        Position{useful[kColumn], b.index(buffer.shape[kColumn])});
    place.inBounds[kColumn] = true;
    place.position[kColumn] = b.div(offset, schedule.tileK / count);
    b.make<StoreOp>(entries, place, Point{schedule.vector[kColumn], 4});
    place.position[kColumn] = b.div(offset, schedule.tileK / shape[kColumn]);
    auto packed = b.make<LoadOp>(place, shape);
    packed.setBlockAttr(load.getBlockAttr());
    replaceOp(load, packed.getResult());
  }

  /// Each step has one row of the buffer.
  void packScales(Value tile) {
    if (tile.hasOneUse() && isa<MaskOp>(*tile.user_begin()))
      tile = tile.user_begin()->getResult(0);
    b.setInsertionPointAfterValue(tile);
    Point shape = getShape(tile);
    TileBuffer buffer{cast<VectorType>(tile.getType()).getElementType(),
                      {schedule.stages, shape[kColumn]}};
    ViewPosition place =
        buffer.getPosition(b, buffer.allocate(b),
                           Position{b.index(schedule.stages), useful[kColumn]});
    place.position[kRow] = b.div(offset, schedule.tileK);
    place.inBounds[kRow] = true;
    auto store = b.make<StoreOp>(tile, place);
    tile.replaceAllUsesExcept(b.make<LoadOp>(place, shape), store);
  }

  Emitter b;
  scf::ForOp loop;
  const Schedule &schedule;
  SmallVector<AllocOp> &buffers;
  size_t used = 0;
  SmallVector<DotOp> dots;
  KOrder steps;
  int64_t granule;
  /// The columns that the loop covers, if that is known.
  int64_t depth = INT32_MAX;
  /// The part of the result's tile that matters.
  Position useful;
  /// Where a step starts in the buffers, along K.
  Value offset;
};

struct PackPanels : impl::PackPanelsBase<PackPanels> {
  void runOnOperation() override {
    DenseMap<Operation *, SmallVector<AllocOp>> buffers;
    for (scf::ForOp loop : collectProductLoops(getOperation())) {
      if (usesLookupTable(loop))
        continue;
      if (!getSchedule(loop).uses<InnerAttr>())
        hoistRowScales(loop);
      maskPaddedScales(loop);
      PanelPacker(loop, buffers[loop->getParentOfType<KernelOp>()]).run();
    }
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::generic
