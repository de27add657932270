// Stores from a thread's registers, and the loads of an epilogue's operands.

#include "Distributor.h"
#include "qgemm/Support/Intrinsics.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

static constexpr int64_t kLongRun = 8, kFewAccumulators = 64;
/// The most that one store moves, which is half of a sector.
static constexpr int64_t kStoreBits = 128;

void Distributor::distributeStore(StoreOp store) {
  Value tile = store.getValue();
  bool isShared = store.getPosition().view.getScratch();
  if (isShared && tile.getDefiningOp<LoadOp>()) {
    copyToStage(store);
  } else if (store == staged.store) {
    writeThroughShared(store);
  } else if (readOperandsEarly(store); isStaged(store)) {
    writeThroughShared(store);
  } else {
    for (const Fragment &fragment : getFragments(tile)) {
      if (!isShared && takesLongRuns(tile))
        writeInLongRuns(store, fragment, get(tile, fragment));
      else if (!isShared && splitsSectors(store))
        writeInSectors(store, fragment, get(tile, fragment));
      else
        write(store, fragment, get(tile, fragment));
    }
  }
  store.erase();
}

void Distributor::copyToStage(StoreOp store) {
  Value tile = store.getValue();
  Point shape = getShape(tile);
  int64_t chunk =
      Swizzle::kChunkBytes * 8 / llvm::bit_ceil(getElementBits(tile.getType()));
  Point piece = {1, std::gcd(shape[kColumn], chunk)};
  threads.forEachPiece(b, shape, piece, false, [&](Position corner) {
    Fragment fragment{corner, {0, 0}, Layout::rectangle(piece)};
    write(store, fragment, get(tile, fragment));
  });
}

/// Whether a thread's run takes several stores, so that each of a warp's would
/// write halves of sectors. That takes twice as long as writing whole ones.
bool Distributor::splitsSectors(StoreOp store) const {
  ViewOp view = store.getPosition().view;
  Layout rows = Layout::rowMajor();
  return !info.registers && columns == schedule.tile[kColumn] &&
         getShape(store.getValue()) == schedule.tile &&
         view.getLayout() == rows && view.getBits() >= 8 &&
         first.layout == rows.clip(schedule.vector) &&
         lanes.digits.back().axis == kColumn &&
         lanes.digits.back().radix % 2 == 0 &&
         schedule.vector[kColumn] * view.getBits() % (2 * kStoreBits) == 0;
}

/// Two neighbouring lanes trade, so that each has one half of every sector of
/// both their runs.
void Distributor::writeInSectors(StoreOp store, const Fragment &run,
                                 Value values) {
  constexpr int64_t kWords = kStoreBits / 32;
  Type element = getElementTypeOrSelf(values);
  auto [rows, length] = schedule.vector;
  int64_t half = kStoreBits / getElementBits(element),
          sectors = length / (2 * half);
  Value parity = b.rem(threads.lane, 2), isOdd = b.eq(parity, 1);
  SmallVector<Value> words = getElements(
      b, b.reinterpret(
             b.bitcast(values, b.getIntegerType(getElementBits(element))),
             b.getI32Type()));
  SmallVector<Value> traded(words.size());
  for (int64_t sector : llvm::seq(rows * sectors)) {
    int64_t place = (sector + sector / sectors * sectors) * kWords;
    for (int64_t i : llvm::seq(kWords)) {
      Value low = words[2 * sector * kWords + i],
            high = words[(2 * sector + 1) * kWords + i];
      Value other = exchangeWithLane(b, b.select(isOdd, low, high), 1);
      traded[place + i] = b.select(isOdd, other, low);
      traded[place + sectors * kWords + i] = b.select(isOdd, high, other);
    }
  }
  Fragment halves = run;
  // In this form, the column is known to be a multiple of `half`.
  halves.base[kColumn] =
      b.add(b.mul(b.div(run.base[kColumn], 2 * length), 2 * length),
            b.mul(parity, half));
  halves.layout = run.layout.without(kColumn);
  halves.layout.digits.append(
      {{kColumn, 2 * half, 2 * sectors}, {kColumn, 1, half}});
  write(store, halves,
        b.bitcast(b.reinterpret(fromElements(b, traded),
                                b.getIntegerType(getElementBits(element))),
                  element));
}

/// Four lanes hold a row of a product two elements at a time. If those are
/// narrow, moving them so would touch parts of sectors, or of words.
bool Distributor::takesLongRuns(Value tile) const {
  return info.registers && !schedule.swapOperands &&
         getShape(tile) == schedule.tile &&
         getElementBits(tile.getType()) <= 16 &&
         first.layout.without(kRow).size() % kLongRun == 0;
}

/// The rows of a strip, once the four lanes have traded for runs of 8.
SmallVector<Fragment, 0> Distributor::getLongRuns(const Fragment &strip) {
  Fragment row = strip;
  row.base[kColumn] =
      b.add(warpCorner[kColumn], b.mul(b.rem(threads.lane, 4), kLongRun));
  row.layout = {
      {{kColumn, 4 * kLongRun, strip.layout.without(kRow).size() / kLongRun},
       {kColumn, 1, kLongRun}}};
  return llvm::map_to_vector<0>(
      strip.layout.without(kColumn).getPoints(),
      [&](Point offset) { return row.shifted(offset); });
}

/// The same elements as a strip, row by row.
static Layout getRowOrder(const Layout &strip) {
  Layout order = strip.without(kColumn);
  llvm::append_range(order.digits, strip.without(kRow).digits);
  return order;
}

void Distributor::writeInLongRuns(StoreOp store, const Fragment &strip,
                                  Value values) {
  values = reorder(b, values, strip.layout, getRowOrder(strip.layout));
  for (auto [i, row] : llvm::enumerate(getLongRuns(strip))) {
    int64_t length = row.layout.size();
    write(store, row,
          transposeQuads(
              b, threads.lane,
              b.slice(values, static_cast<int64_t>(i) * length, length)));
  }
}

/// Asks for all of a full-size operand at once, so that its latency is paid
/// once.
void Distributor::readOperandsEarly(StoreOp store) {
  // `mma.sync` takes as many registers again for its operands.
  int64_t accumulators = first.layout.size() * repeats.size() *
                         (schedule.gating == Gating::None ? 1 : 2) *
                         (schedule.uses<WgmmaAttr>() ? 1 : 2);
  for (auto load : store->getBlock()->getOps<LoadOp>()) {
    if (!load->isBeforeInBlock(store) || load.getPosition().view.getScratch() ||
        load.getBlock() || !takesLongRuns(load) || lookUp(load, first))
      continue;
    SmallVector<SmallVector<Value>> strips;
    {
      // With registers to spare, the K loop hides the latency altogether.
      OpBuilder::InsertionGuard guard(b);
      auto loops = store->getBlock()->getOps<scf::ForOp>();
      if (!loops.empty() &&
          accumulators * schedule.blocks <= kFewAccumulators &&
          (*loops.begin())->isBeforeInBlock(load) &&
          !load.getPosition().view.getData().getDefiningOp<IndirectOp>())
        b.setInsertionPoint(*loops.begin());
      for (const Fragment &strip : getFragments(load))
        strips.push_back(
            llvm::map_to_vector(getLongRuns(strip), [&](const Fragment &row) {
              return get(load, row);
            }));
    }
    for (auto [strip, rows] : llvm::zip(getFragments(load), strips)) {
      for (Value &row : rows)
        row = transposeQuads(b, threads.lane, row);
      bind(load, strip,
           reorder(b, b.concat(rows), getRowOrder(strip.layout), strip.layout));
    }
    // A second one's registers would not fit beside the accumulators.
    return;
  }
}
