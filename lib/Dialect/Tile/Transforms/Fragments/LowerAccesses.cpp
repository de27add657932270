// Turns reads and writes of fragments into loads and stores. A fragment that is
// wholly in bounds moves as whole runs of memory, and one on an edge under
// masks.

#include "SubBytePacker.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/IndexAnalysis.h"
#include "qgemm/Support/Intrinsics.h"

#include <numeric>

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_LOWERACCESSES
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

class Access {
public:
  Access(Emitter &b, const ViewPosition &place, const Layout &fragment,
         bool isGpu)
      : b(b), place(place), addresses(b, place), points(fragment.getPoints()),
        span(fragment.getSpan()), bits(place.view.getBits()),
        packer(b, bits, isGpu), unit(packer.getUnit()), isGpu(isGpu) {
    if (place.view.getScratch())
      this->place.inBounds = {true, true};
  }

  /// `isStaged` says that the kernel copies its operands into buffers.
  Value read(bool isStaged) {
    std::optional<Footprint> footprint =
        Footprint::of(addresses, place.view, points, false);
    Value codes;
    // A branch around the clamps pays only in a main loop, and LLVM takes a
    // vector of an odd length apart where two branches meet.
    if (footprint && canClampRows() &&
        (isStaged || !llvm::isPowerOf2_64(footprint->owners.size()))) {
      codes = packer.unpack(*footprint, loadRuns(*footprint, true));
    } else if (footprint) {
      codes = b.choose(
          isWhole(*footprint), VectorType::get(std::ssize(points), unit),
          [&] { return packer.unpack(*footprint, loadRuns(*footprint)); },
          [&] {
            if (isAllOrNothing())
              return b.constant(VectorType::get(std::ssize(points), unit), 0);
            if (canClampRows())
              return packer.unpack(*footprint, loadRuns(*footprint, true));
            return zeroOutside(
                packer.unpack(*footprint, loadMasked(*footprint)));
          });
    } else {
      codes = loadEach();
    }
    return b.bitcast(b.zext(codes, b.getIntegerType(bits)),
                     place.view.getElementType());
  }

  LogicalResult write(Value value) {
    Value codes = b.zext(b.bitcast(value, b.getIntegerType(bits)), unit);
    std::optional<Footprint> footprint =
        Footprint::of(addresses, place.view, points, true);
    if (!footprint)
      return bits < 8 ? mergeEach(codes) : storeEach(codes);
    b.when(
        isWhole(*footprint),
        [&] { storeRuns(*footprint, packer.pack(*footprint, codes)); },
        [&] {
          if (isAllOrNothing())
            return;
          b.when(b.extract(exists({Point{0, 0}}), 0), [&] {
            storeMasked(*footprint,
                        packer.pack(*footprint, zeroOutside(codes)));
          });
        });
    return success();
  }

private:
  /// Which of `at` lie within `sizes`.
  Value liesWithin(ArrayRef<Point> at, Position sizes) {
    Type i32 = b.getI32Type();
    Value mask = b.constant(VectorType::get(std::ssize(at), b.getI1Type()), 1);
    for (unsigned axis : {kRow, kColumn}) {
      if (place.inBounds[axis])
        continue;
      Value room = b.sext(b.sub(sizes[axis], place.position[axis]), i32);
      // For a CPU, LLVM may load a whole vector where part of a mask is
      // constant.
      if (!isGpu)
        room = emitPureAsm(b, "", "=r,0", i32, room);
      auto offsets = llvm::map_to_vector(at, [&](Point p) { return p[axis]; });
      mask = b.bitAnd(
          b.lt(b.constants(i32, offsets), b.splat(room, std::ssize(at))), mask);
    }
    return mask;
  }

  Value exists(ArrayRef<Point> at) {
    return liesWithin(at, getPaddedSizes(b, place.view));
  }

  /// Clears what lies in padding.
  Value zeroOutside(Value codes) {
    if (bits >= 8 && place.view.getLayout().digits.size() == 2)
      return codes;
    return b.select(liesWithin(points, place.view.getSizes()), codes, 0);
  }

  int64_t getUnitBytes() const { return unit.getWidth() / 8; }

  /// A GPU moves up to 16 bytes at once, but only from an address like that.
  int64_t getAlignment(const Footprint::Run &run) {
    int64_t widest = std::gcd(run.units * getUnitBytes(), int64_t{16});
    bool pays = isGpu && (!place.view.getScratch() ||
                          addresses.isAligned(run.start, widest));
    return pays ? widest : getUnitBytes();
  }

  Value isWhole(const Footprint &footprint) {
    Value holds = b.boolean(true);
    for (unsigned axis : {kRow, kColumn})
      if (!place.inBounds[axis])
        holds = b.bitAnd(b.le(b.add(place.position[axis], span[axis]),
                              place.view.getSizes()[axis]),
                         holds);
    if (place.view.getScratch())
      return holds;
    // LLVM merges the tests of runs that are a multiple apart.
    for (const Footprint::Run &run : footprint.runs) {
      int64_t alignment = getAlignment(run);
      if (alignment == getUnitBytes())
        continue;
      Point residue = {run.start[kRow], run.start[kColumn] % (alignment * 8)};
      Value address = b.make<LLVM::PtrToIntOp>(b.getI32Type(),
                                               addresses.getAddress(residue));
      holds = b.bitAnd(b.eq(b.bitAnd(address, alignment - 1), 0), holds);
    }
    return holds;
  }

  /// Whether no edge can cut the fragment, and it cannot lie in padding. A GPU
  /// also takes the masked path for an unaligned one.
  bool isAllOrNothing() {
    return !isGpu &&
           llvm::all_of(std::array{kRow, kColumn}, [&](unsigned axis) {
             int64_t granule = place.view.getLayout().getGranule(axis);
             Value size = place.view.getSizes()[axis];
             return place.inBounds[axis] ||
                    (isMultipleOf(size, granule) &&
                     isMultipleOf(size, span[axis]) &&
                     isMultipleOf(place.position[axis], span[axis]));
           });
  }

  /// Whether only whole rows can be missing, from a view that has some. Most
  /// CPUs load bytes under a mask one by one, and this needs no mask.
  bool canClampRows() {
    return !isGpu && !place.inBounds[kRow] && place.inBounds[kColumn] &&
           span[kRow] > 1 &&
           getConstantIntValue(place.view.getRows()).value_or(0) > 0 &&
           place.view.getLayout().digits == Layout::rowMajor().digits;
  }

  /// Reads the last row in place of one past it, and clears what that gives.
  Value loadClamped(Type type, const Footprint::Run &run, int64_t row) {
    Value excess = b.max(
        b.sub(b.add(place.position[kRow], row + 1), place.view.getRows()), 0);
    Value back = b.mul(b.sext(excess, b.getI64Type()), place.view.getStride());
    Value loaded = b.make<LLVM::LoadOp>(
        type, b.advance(addresses.getAddress(run.start), b.mul(back, -1)),
        getAlignment(run));
    Value kept = b.sext(b.eq(excess, 0), getElementTypeOrSelf(type));
    return b.bitAnd(loaded,
                    isa<VectorType>(type) ? b.splat(kept, run.units) : kept);
  }

  Value loadRuns(const Footprint &footprint, bool clampsRows = false) {
    // LLVM gathers short runs much better as integers than as tiny vectors.
    int64_t units = footprint.runs.front().units;
    int64_t bytes = units * getUnitBytes();
    bool asIntegers =
        bytes <= 8 && llvm::isPowerOf2_64(bytes) &&
        llvm::all_of(footprint.runs, [&](const Footprint::Run &run) {
          return run.units == units;
        });
    SmallVector<Value> parts;
    for (const Footprint::Run &run : footprint.runs) {
      Type type = asIntegers ? Type(b.getIntegerType(bytes * 8))
                             : VectorType::get(run.units, unit);
      parts.push_back(
          clampsRows
              ? loadClamped(type, run, footprint.owners[run.firstUnit][kRow])
              : b.make<LLVM::LoadOp>(type, addresses.getAddress(run.start),
                                     getAlignment(run)));
    }
    return asIntegers ? b.reinterpret(fromElements(b, parts), unit)
                      : b.concat(parts);
  }

  void storeRuns(const Footprint &footprint, Value units) {
    for (const Footprint::Run &run : footprint.runs)
      b.make<LLVM::StoreOp>(b.slice(units, run.firstUnit, run.units),
                            addresses.getAddress(run.start), getAlignment(run));
  }

  Value loadUnder(Value mask, Value address) {
    auto type = VectorType::get(getLength(mask), unit);
    return b.make<LLVM::MaskedLoadOp>(type, address, mask, b.constant(type, 0),
                                      getUnitBytes());
  }

  Value existsIn(const Footprint &footprint, const Footprint::Run &run) {
    // Under a mask that is known to be full, LLVM would merge this access with
    // the aligned one in the other branch, and keep the lesser alignment.
    if (isGpu && place.inBounds[kRow] && place.inBounds[kColumn])
      return b.splat(
          b.eq(emitPureAsm(b, "", "=r,0", b.getI32Type(), b.i32(0)), 0),
          run.units);
    return exists(ArrayRef(footprint.owners).slice(run.firstUnit, run.units));
  }

  Value loadMasked(const Footprint &footprint) {
    SmallVector<Value> parts;
    for (const Footprint::Run &run : footprint.runs)
      parts.push_back(
          loadUnder(existsIn(footprint, run), addresses.getAddress(run.start)));
    return b.concat(parts);
  }

  void storeMasked(const Footprint &footprint, Value units) {
    for (const Footprint::Run &run : footprint.runs)
      b.make<LLVM::MaskedStoreOp>(b.slice(units, run.firstUnit, run.units),
                                  addresses.getAddress(run.start),
                                  existsIn(footprint, run), getUnitBytes());
  }

  /// For elements whose addresses must each be found at run time.
  Value loadEach() {
    SmallVector<Value> codes;
    for (Point point : points) {
      AddressGenerator::Element element = addresses.find(point);
      Value mask = liesWithin(point, place.view.getSizes());
      codes.push_back(packer.shiftOut(
          loadUnder(mask, element.first),
          packer.mayStraddle() ? loadUnder(mask, element.last) : Value(),
          b.splat(b.zext(element.shift, unit), 1)));
    }
    return b.concat(codes);
  }

  LogicalResult storeEach(Value codes) {
    codes = zeroOutside(codes);
    for (int64_t i : llvm::seq(getLength(codes)))
      b.make<LLVM::MaskedStoreOp>(b.slice(codes, i, 1),
                                  addresses.find(points[i]).first,
                                  exists(points[i]), getUnitBytes());
    return success();
  }

  /// Keeps the rest of each byte, which is safe only in a thread's own memory.
  LogicalResult mergeEach(Value codes) {
    if (isGpu || !place.view.getScratch() || packer.mayStraddle())
      return failure();
    for (auto [point, code] : llvm::zip(points, getElements(b, codes))) {
      AddressGenerator::Element element = addresses.find(point);
      Value shift = b.zext(element.shift, unit);
      Value field = b.shl(b.constant(unit, (1 << bits) - 1), shift);
      Value rest = b.bitAnd(b.make<LLVM::LoadOp>(unit, element.first),
                            b.bitXor(field, -1));
      b.make<LLVM::StoreOp>(b.bitOr(rest, b.shl(code, shift)), element.first);
    }
    return success();
  }

  Emitter &b;
  ViewPosition place;
  AddressGenerator addresses;
  SmallVector<Point> points;
  Point span;
  unsigned bits;
  SubBytePacker packer;
  IntegerType unit;
  bool isGpu;
};

template <typename Op>
Access getAccess(Emitter &b, Op op) {
  return {b, op.getPosition(), op.getFragment().getLayout(),
          getSchedule(op).isForGpu()};
}

LogicalResult lowerWrite(WriteOp op) {
  Emitter b(op);
  if (failed(getAccess(b, op).write(op.getValue())))
    return emitError(op.getLoc()) << "cannot write the layout "
                                  << op.getPosition().view.getLayout().str()
                                  << ": its bytes do not start at fixed places";
  op.erase();
  return success();
}

struct LowerAccesses : impl::LowerAccessesBase<LowerAccesses> {
  void runOnOperation() override {
    for (auto op : collect<ReadOp>(getOperation())) {
      Emitter b(op);
      replaceOp(
          op, getAccess(b, op).read(getSchedule(op).copy == CopyMethod::Plain));
    }
    if (failed(rewriteEach<WriteOp>(getOperation(), lowerWrite)))
      return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
