#include "AsyncCopy.h"

#include "../Schedule/TensorMemory.h"
#include "Barriers.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "qgemm/Dialect/Tile/Transforms/AddressGenerator.h"
#include "qgemm/Dialect/Tile/Transforms/Indices.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/IndexAnalysis.h"

#include <numeric>

namespace mlir::qgemm::tile::nvidia {
namespace {

/// The address of an element that starts on a byte.
Value getAddress(Emitter &b, const ViewPosition &place) {
  AddressGenerator addresses(b, place);
  std::optional<AddressGenerator::Distance> distance =
      addresses.getDistance({0, 0});
  return distance ? addresses.getAddress(*distance)
                  : addresses.find({0, 0}).first;
}

/// Elements that are neighbours both in memory and in the stage.
struct Piece {
  explicit Piece(LoadOp load) : bits(load.getPosition().view.getBits()) {
    Digit last = load.getPosition().view.getLayout().digits.back();
    IndexMap map = IndexMap::of(load, last.axis);
    BlockAttr block = load.getBlockAttr();
    axis = last.axis;
    if (last.step != 1 || map.step != 1 || (block && block.getSize(axis) != 1))
      return;
    length = std::gcd(getShape(load)[axis], Swizzle::kChunkBytes * 8 / bits);
    if (!last.isLeading())
      length = Residue::of(load.getPosition().position[axis],
                           std::gcd(length, std::gcd(last.radix, map.origin)))
                   .multipleOf;
  }
  explicit Piece(StoreOp store)
      : Piece(store.getValue().getDefiningOp<LoadOp>()) {
    Layout stage = store.getPosition().view.getLayout();
    Digit last = stage.digits.back();
    length = last.axis == axis
                 ? std::gcd(length, std::gcd(last.radix, stage.packing.count))
                 : 1;
  }
  Point getShapeOfOne() const { return along(length, 1); }
  Point along(int64_t count, int64_t across = 0) const {
    return axis == kRow ? Point{count, across} : Point{across, count};
  }

  int64_t countBytes() const { return length * bits / 8; }

  int64_t bits, length = 1;
  unsigned axis;
};

ViewPosition shift(Emitter &b, ViewPosition place, Position by) {
  for (unsigned axis : {kRow, kColumn})
    place.position[axis] = b.add(place.position[axis], by[axis]);
  return place;
}

/// Moves what computes `value` before `loop`, as far as that does not need the
/// loop. Returns whether all of it could be moved.
bool hoist(Value value, scf::ForOp loop) {
  if (loop.isDefinedOutsideOfLoop(value))
    return true;
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumRegions() != 0 ||
      !(isMemoryEffectFree(op) || isa<LLVM::LoadOp>(op)) ||
      !llvm::all_of(op->getOperands(),
                    [&](Value operand) { return hoist(operand, loop); }))
    return false;
  op->moveBefore(loop);
  return true;
}

/// Where an element of a load is in its view.
ViewPosition getSource(Emitter &b, LoadOp load, Position at) {
  ViewPosition source = shift(b, load.getPosition(), at);
  BlockAttr block = load.getBlockAttr();
  for (unsigned axis : {kRow, kColumn}) {
    Value &index = source.position[axis];
    index = IndexMap::of(load, axis).apply(b, index);
    if (block)
      index =
          block.isWhole(axis) ? b.index(0) : b.div(index, block.getSize(axis));
  }
  ViewPosition found = lookUpRow(b, source);
  // Indices do not change along K, so each is read once for the whole loop.
  if (auto steps = load->getParentOfType<scf::ForOp>();
      steps && found.view != source.view) {
    Value &row = found.position[kRow];
    hoist(row, steps);
    // LLVM and ptxas would carry each row's address through the loop too, and
    // a producer that has given up its registers would spill. Neither can tell
    // that the sign of the load's column is zero.
    if (reallocatesRegisters(getSchedule(load))) {
      Type i32 = b.getI32Type();
      Value zero = emitPureAsm(b, "shr.u32 $0, $1, 31;", "=r,r", i32,
                               b.zext(load.getColumn(), i32));
      row = b.bitXor(row, b.zext(zero, b.getIndexType()));
    }
  }
  return found;
}

/// How many of `length` elements along `axis` are in bounds.
Value countInside(Emitter &b, const ViewPosition &source, unsigned axis,
                  int64_t length) {
  auto getRoom = [&](unsigned along) {
    return source.inBounds[along]
               ? b.index(length)
               : b.sub(source.view.getSizes()[along], source.position[along]);
  };
  return b.select(b.gt(getRoom(1 - axis), 0),
                  b.min(b.max(getRoom(axis), 0), length), 0);
}

void copyPiece(Emitter &b, const ViewPosition &source,
               const ViewPosition &target, const Piece &piece, bool isScales) {
  // The hardware reads this many bytes, and fills the rest with zeros.
  int64_t bytes = piece.countBytes();
  Value size =
      b.zext(b.ceilDiv(b.mul(countInside(b, source, piece.axis, piece.length),
                             piece.bits),
                       8),
             b.getI32Type());
  Value global = b.make<LLVM::AddrSpaceCastOp>(
      b.getType<LLVM::LLVMPointerType>(1), getAddress(b, source));
  b.make<NVVM::CpAsyncOp>(getAddress(b, target), global, bytes,
                          isScales || bytes < Swizzle::kChunkBytes
                              ? NVVM::LoadCacheModifierKind::CA
                              : NVVM::LoadCacheModifierKind::CG,
                          getConstantIntValue(size) == bytes ? Value() : size);
}

/// Whether a piece of a scale tensor is aligned, and is not cut by the edge.
/// cp.async can read part of a piece, but memcheck takes that for a read of all
/// of it.
Value isOneCopy(Emitter &b, const ViewPosition &source, const Piece &piece) {
  if (piece.length == 1)
    return b.boolean(true);
  Value address =
      b.make<LLVM::PtrToIntOp>(b.getI32Type(), getAddress(b, source));
  Value inside = countInside(b, source, piece.axis, piece.length);
  return b.bitAnd(b.eq(b.bitAnd(address, piece.countBytes() - 1), 0),
                  b.eq(b.rem(inside, piece.length), 0));
}

/// Data is aligned, or the kernel is not chosen. Scales need not be.
void copyPieces(Emitter &b, const Threads &threads, LoadOp load,
                StoreOp store) {
  Piece piece(store), element = piece;
  element.length = 1;
  threads.forEachPiece(
      b, getShape(load), piece.getShapeOfOne(), true, [&](Position at) {
        ViewPosition source = getSource(b, load, at),
                     target = shift(b, store.getPosition(), at);
        bool isScales = load.getBlock().has_value();
        b.when(
            isScales ? isOneCopy(b, source, piece) : b.boolean(true),
            [&] { copyPiece(b, source, target, piece, isScales); },
            [&] {
              if (piece.bits < 8 * kLeastAsyncBytes) {
                Layout run = Layout::rectangle(piece.getShapeOfOne());
                b.make<WriteOp>(b.make<ReadOp>(source, run), target, run);
                return;
              }
              for (int64_t i : llvm::seq(piece.length)) {
                Position by = {b.index(piece.along(i)[kRow]),
                               b.index(piece.along(i)[kColumn])};
                copyPiece(b, shift(b, source, by), shift(b, target, by),
                          element, isScales);
              }
            });
      });
}

/// The rows of a tile of scales that lie together, in one order, both in memory
/// and in the stage. It is 0 unless they are worth a bulk copy.
int64_t countBulkRows(LoadOp load, StoreOp store) {
  constexpr int64_t kLeastBytes = 512;
  Piece piece(store);
  auto [rows, columns] = getShape(load);
  Layout layout = load.getPosition().view.getLayout();
  if (layout == getScaleChunkLayout() &&
      layout == store.getPosition().view.getLayout())
    return !load.getOrigin() && !load.getStep() &&
                   load.getBlockAttr().getRows() == 1 &&
                   rows % kScaleChunkRows == 0 &&
                   isMultipleOf(load.getRow(), kScaleChunkRows)
               ? kScaleChunkRows
               : 0;
  return columns == 1 && piece.axis == kRow &&
                 piece.countBytes() == Swizzle::kChunkBytes &&
                 layout.digits.back().isLeading() &&
                 rows * piece.bits / 8 >= kLeastBytes
             ? rows
             : 0;
}

} // namespace

int64_t countPieceBytes(StoreOp store) { return Piece(store).countBytes(); }

/// A long run of scales goes as one copy wherever it is whole and aligned,
/// since cp.async would take more of shared memory's time from the tensor
/// cores.
void copyAsync(Emitter &b, const Threads &threads, StoreOp store,
               ProducerCommitOp commit) {
  auto load = store.getValue().getDefiningOp<LoadOp>();
  auto byPieces = [&] { copyPieces(b, threads, load, store); };
  int64_t run = countBulkRows(load, store);
  if (getSchedule(commit).copy != CopyMethod::Bulk || run == 0)
    return byPieces();

  auto [rows, columns] = getShape(load);
  Position last = {b.index(0), b.index(columns - 1)};
  SmallVector<Value> addresses;
  Value lowBits;
  for (int64_t row = 0; row < rows; row += run) {
    addresses.push_back(
        getAddress(b, getSource(b, load, {b.index(row), b.index(0)})));
    Value low = b.make<LLVM::PtrToIntOp>(b.getI32Type(), addresses.back());
    lowBits = lowBits ? b.bitOr(lowBits, low) : low;
  }
  Value residue = b.bitAnd(lowBits, Swizzle::kChunkBytes - 1);
  Value barrier = b.make<ProducerBarrierOp>(commit.getPipeline());
  b.when(
      b.bitAnd(b.eq(countInside(b, getSource(b, load, last), kRow, rows), rows),
               b.eq(residue, 0)),
      [&] {
        threads.elect(b, [&] {
          // The consumers have read the last scales here with ordinary loads.
          fenceAsyncProxy(b);
          for (auto [i, address] : llvm::enumerate(addresses))
            copyInBulk(b,
                       getAddress(b, shift(b, store.getPosition(),
                                           {b.index(i * run), b.index(0)})),
                       address, run * columns * Piece(load).bits / 8, barrier);
        });
      },
      byPieces);
}

void prefetchAsync(Emitter &b, const Threads &threads, LoadOp load) {
  threads.forEachPiece(b, getShape(load), Piece(load).getShapeOfOne(), false,
                       [&](Position at) {
                         ViewPosition source = getSource(b, load, at);
                         b.when(b.gt(countInside(b, source, kRow, 1), 0), [&] {
                           emitAsm(b, "prefetch.global.L2 [$0];", "l", nullptr,
                                   getAddress(b, source));
                         });
                       });
}

} // namespace mlir::qgemm::tile::nvidia
