// Stores through shared memory. Each warp writes its strips of a result into
// buffers of its own. From there either TMA stores them while the next tile is
// computed, or the lanes do, in whole rows.

#include "Barriers.h"
#include "Distributor.h"
#include "SharedMemory.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

StripBuffer::StripBuffer(ViewOp matrix, const Schedule &schedule)
    : TileBuffer(getResultBuffer(matrix.getElementType(), schedule)),
      boxes(TmaBoxes::of(layout, matrix.getBits(), shape)) {
  if (boxes) {
    layout = boxes->layout;
    swizzle = boxes->swizzle;
  }
}

void StripBuffer::forEachBox(
    Emitter &b, Value stage, const ViewPosition &strip,
    function_ref<void(Value, const ViewPosition &)> body) const {
  for (int64_t i : llvm::seq(boxes->count))
    body(b.advance(stage, i * boxes->rows * boxes->bytes),
         Fragment{{}, {0, i * getBox()[kColumn]}}.within(b, strip));
}

bool Distributor::isStaged(StoreOp store) {
  const Schedule &schedule = getSchedule(store);
  ViewOp view = store.getPosition().view;
  return schedule.store != CopyMethod::Direct && !view.getScratch() &&
         getShape(store.getValue()) == schedule.tile &&
         view.getLayout().digits == Layout::rowMajor().digits;
}

void Distributor::waitForTmaStores() {
  emitAsm(b, "cp.async.bulk.wait_group.read 0;", "~{memory}", nullptr, {});
}

/// ldmatrix and stmatrix take 16x16 at a time. Returns false if they cannot
/// take this buffer's strip.
bool Distributor::forEachSquare(
    const ViewPosition &buffer,
    function_ref<void(const ViewPosition &, const Layout &)> body) {
  constexpr int64_t kPerLane = 8;
  if (buffer.view.getBits() != 16 || first.layout.size() % kPerLane != 0 ||
      !info.isAsynchronous)
    return false;
  // The first digit counts eights.
  Digit eights = first.layout.digits.front();
  Layout square = first.layout;
  square.digits.front().radix = 2;
  for (int64_t i : llvm::seq(eights.radix / 2)) {
    ViewPosition place = buffer;
    place.position[eights.axis] = b.index(2 * i * eights.step);
    body(place, square);
  }
  return true;
}

void Distributor::writeToBuffer(Value values, const ViewPosition &buffer) {
  int64_t written = 0;
  auto writeSquare = [&](const ViewPosition &place, const Layout &square) {
    b.make<StMatrixOp>(b.slice(values, written, square.size()), place, square);
    written += square.size();
  };
  if (!forEachSquare(buffer, writeSquare))
    b.make<WriteOp>(values, ViewPosition{buffer.view, laneCorner},
                    first.layout);
}

/// Copies a strip between its buffer and global memory, in either direction.
void Distributor::copyByLanes(const ViewPosition &source,
                              const ViewPosition &target) {
  ViewOp matrix = target.view.getScratch() ? source.view : target.view;
  Point strip = getStrip(schedule);
  int64_t chunk = Swizzle::kChunkBytes * 8 / std::max(matrix.getBits(), 8U);
  Point piece = {1, std::gcd(strip[kColumn], chunk)};
  // Where rows of that length are not aligned, neighbouring lanes store what
  // is, so that their stores coalesce. Each takes several rows at a time.
  if (std::optional<int64_t> length = getConstantIntValue(matrix.getColumns());
      length && *length % piece[kColumn] != 0 && matrix.getBits() >= 8)
    piece = {std::gcd(strip[kRow], kWarpRows),
             std::gcd(*length, piece[kColumn])};
  Threads warp{kWarpSize, threads.lane, b.index(0), threads.lane};
  warp.forEachPiece(b, strip, piece, false, [&](Position corner) {
    Fragment run{corner, {0, 0}, Layout::rectangle(piece)};
    b.make<WriteOp>(b.make<ReadOp>(run.within(b, source), run.layout),
                    run.within(b, target), run.layout);
  });
}

void Distributor::writeThroughShared(StoreOp store) {
  ViewOp view = store.getPosition().view;
  unsigned bits = view.getBits();
  Point strip = getStrip(schedule);
  StripBuffer buffer(view, schedule);
  bool usesTma =
      schedule.store == CopyMethod::Bulk && buffer.boxes && bits >= 8;
  Value memory = allocateShared(b, buffer,
                                schedule.countConsumers() * threads.count /
                                    kWarpSize * repeats.size());
  Value warp = threads.warp;
  SmallVector<Value> stages;
  {
    OpBuilder::InsertionGuard guard(b);
    if (store == staged.store)
      b.setInsertionPointAfterValue(threads.lane);
    if (schedule.pingPong)
      warp = getUniformWarp(b);
    for (int64_t i : llvm::seq(repeats.size()))
      stages.push_back(
          b.advance(memory, b.mul(b.add(b.mul(warp, repeats.size()), i),
                                  countStageBytes(buffer))));
  }
  auto synchronizeLanes = [&] { b.make<NVVM::SyncWarpOp>(b.i32(-1)); };
  // One wait frees the buffers of all of the last tile's results.
  if (store == staged.store)
    loadIntoBuffers(warp, stages);
  else if (usesTma && !hasTmaStores)
    waitForTmaStores();
  hasTmaStores |= usesTma;
  synchronizeLanes();

  for (auto [fragment, stage] :
       llvm::zip(getFragments(store.getValue()), stages)) {
    stagedStrip = fragment;
    stagedMemory = store == staged.store ? stage : nullptr;
    ViewPosition own = buffer.getPosition(b, stage);
    writeToBuffer(get(store.getValue(), fragment), own);
    stagedMemory = nullptr;
    if (usesTma)
      fenceAsyncProxy(b);
    synchronizeLanes();

    ViewPosition target =
        Fragment{warpCorner, fragment.offset}.within(b, store.getPosition());
    auto storeBoxes = [&] {
      Value map = maps.get(store->getParentOfType<KernelOp>(), view, {},
                           buffer.getBox(), buffer.swizzle.width);
      b.when(b.make<NVVM::ElectSyncOp>(b.getI1Type(), Value()), [&] {
        buffer.forEachBox(b, stage, target,
                          [&](Value address, const ViewPosition &corner) {
                            b.make<NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp>(
                                map, address, getTmaCoordinates(b, corner),
                                Value(), NVVM::TMAStoreMode::TILE, Value());
                          });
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
    b.when(fits, storeBoxes, [&] { copyByLanes(own, target); });
  }
}
