// Stores through shared memory. Each warp writes its strips of a result into
// buffers of its own. From there either TMA stores them while the next tile is
// computed, or the lanes do, in whole rows.

#include "../Schedule/TmaBoxes.h"
#include "Barriers.h"
#include "Distributor.h"
#include "SharedMemory.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

bool Distributor::isStaged(StoreOp store) const {
  ViewOp view = store.getPosition().view;
  return schedule.store != CopyMethod::Direct && !view.getScratch() &&
         getShape(store.getValue()) == schedule.tile &&
         view.getLayout().digits == Layout::rowMajor().digits;
}

void Distributor::waitForTmaStores() {
  emitAsm(b, "cp.async.bulk.wait_group.read 0;", "~{memory}", nullptr, {});
}

void Distributor::writeToBuffer(Value values, const ViewPosition &buffer) {
  // stmatrix takes 16x16 at a time, and the first digit counts eights.
  constexpr int64_t kPerLane = 8;
  Digit eights = first.layout.digits.front();
  if (buffer.view.getBits() != 16 || first.layout.size() % kPerLane != 0 ||
      !info.isAsynchronous) {
    b.make<WriteOp>(values, ViewPosition{buffer.view, laneCorner},
                    first.layout);
    return;
  }
  Layout square = first.layout;
  square.digits.front().radix = 2;
  for (int64_t i : llvm::seq(eights.radix / 2)) {
    ViewPosition place = buffer;
    place.position[eights.axis] = b.index(2 * i * eights.step);
    b.make<StMatrixOp>(b.slice(values, i * kPerLane, kPerLane), place, square);
  }
}

void Distributor::copyOutByLanes(const ViewPosition &buffer,
                                 const ViewPosition &target) {
  Point strip = getStrip(schedule);
  int64_t chunk =
      Swizzle::kChunkBytes * 8 / std::max(buffer.view.getBits(), 8U);
  Point piece = {1, std::gcd(strip[kColumn], chunk)};
  // Where rows of that length are not aligned, neighbouring lanes store what
  // is, so that their stores coalesce. Each takes several rows at a time.
  if (std::optional<int64_t> length =
          getConstantIntValue(target.view.getColumns());
      length && *length % piece[kColumn] != 0 && buffer.view.getBits() >= 8)
    piece = {std::gcd(strip[kRow], kWarpRows),
             std::gcd(*length, piece[kColumn])};
  Threads warp{kWarpSize, threads.lane, b.index(0), threads.lane};
  warp.forEachPiece(b, strip, piece, false, [&](Position corner) {
    Fragment run{corner, {0, 0}, Layout::rectangle(piece)};
    b.make<WriteOp>(b.make<ReadOp>(run.within(b, buffer), run.layout),
                    run.within(b, target), run.layout);
  });
}

void Distributor::writeThroughShared(StoreOp store) {
  ViewOp view = store.getPosition().view;
  unsigned bits = view.getBits();
  Point strip = getStrip(schedule);
  TileBuffer buffer = getResultBuffer(view.getElementType(), schedule);
  std::optional<TmaBoxes> boxes = TmaBoxes::of(buffer.layout, bits, strip);
  if (boxes) {
    buffer.layout = boxes->layout;
    buffer.swizzle = boxes->swizzle;
  }
  bool usesTma = schedule.store == CopyMethod::Bulk && boxes && bits >= 8;
  Value memory = allocateShared(b, buffer,
                                schedule.countConsumers() * threads.count /
                                    kWarpSize * repeats.size());
  Value warp = schedule.pingPong ? getUniformWarp(b) : threads.warp;
  auto synchronizeLanes = [&] { b.make<NVVM::SyncWarpOp>(b.i32(-1)); };
  // One wait frees the buffers of all of the last tile's results.
  if (usesTma && !std::exchange(hasTmaStores, true))
    waitForTmaStores();
  synchronizeLanes();

  for (auto [i, fragment] : llvm::enumerate(getFragments(store.getValue()))) {
    Value stage = b.advance(memory, b.mul(b.add(b.mul(warp, repeats.size()), i),
                                          countStageBytes(buffer)));
    ViewPosition own = buffer.getPosition(b, stage);
    writeToBuffer(get(store.getValue(), fragment), own);
    if (usesTma)
      fenceAsyncProxy(b);
    synchronizeLanes();

    ViewPosition target =
        Fragment{warpCorner, fragment.offset}.within(b, store.getPosition());
    auto storeBoxes = [&] {
      Point box = {strip[kRow], strip[kColumn] / boxes->count};
      Value map = maps.get(store->getParentOfType<KernelOp>(), view, {}, box,
                           buffer.swizzle.width);
      b.when(b.make<NVVM::ElectSyncOp>(b.getI1Type(), Value()), [&] {
        for (int64_t j : llvm::seq(boxes->count)) {
          ViewPosition corner =
              Fragment{{}, {0, j * box[kColumn]}}.within(b, target);
          b.make<NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp>(
              map, b.advance(stage, j * boxes->rows * boxes->bytes),
              getTmaCoordinates(b, corner), Value(), NVVM::TMAStoreMode::TILE,
              Value());
        }
        b.make<NVVM::CpAsyncBulkCommitGroupOp>();
      });
    };
    // TMA would run on to the end of a row's last 16 bytes, and into the next
    // group.
    Value fits =
        usesTma
            ? b.eq(b.rem(view.getColumns(), Swizzle::kChunkBytes * 8 / bits), 0)
            : b.boolean(false);
    if (usesTma && endsWithGroup(view))
      fits = b.bitAnd(fits, b.le(b.add(target.position[kRow], strip[kRow]),
                                 view.getRows()));
    b.when(fits, storeBoxes, [&] { copyOutByLanes(own, target); });
  }
}
