// Each warp writes its partial tile to the workspace, and counts itself in. The
// one that comes last adds up the parts in the order of K, whichever is its
// own. No warp waits for another block, so blocks may run in any order, or one
// at a time.
//
// Nothing clears the workspace, since that would take another launch. Instead a
// counter holds the launch's random tag plus its count, and any other value
// stands for zero. The last warp erases the tag, so that a CUDA graph can
// replay the launch.

#include "StreamKReduction.h"

#include "Threads.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "qgemm/Runtime/StreamK.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile::nvidia {
namespace {

constexpr int64_t kPerAccess = 4, kAccessBytes = 16;

class Reduction {
public:
  Reduction(Emitter &b, const StreamKPlan &plan, int64_t warps, Value tile,
            Value own)
      : b(b), plan(plan), own(own),
        lane(b.zext(getWarp().getLane(b), b.getIndexType())),
        warpBytes(getLength(own) / kPerAccess * kAccessBytes * kWarpSize) {
    Value number = b.add(b.mul(tile, warps), getUniformWarp(b));
    counter = b.advance(plan.counters, b.mul(number, kCounterBytes));
    parts =
        b.advance(plan.partialTiles,
                  b.add(b.mul(b.zext(b.mul(number, plan.parts), b.getI64Type()),
                              warpBytes),
                        b.zext(b.mul(lane, kAccessBytes), b.getI64Type())));
  }

  std::pair<Value, Value> run(Value part) {
    // The head is meant to come last, and then has nothing to write.
    Value others = b.choose(
        b.eq(part, 0), b.getIndexType(),
        [&] { return countOnOneLane([&] { return readCounter(); }); },
        [&] { return b.index(0); });
    auto isLast = [&] { return b.eq(b.add(others, 1), plan.parts); };
    others = b.choose(
        isLast(), b.getIndexType(), [&] { return others; },
        [&] {
          write(part);
          return countOnOneLane([&] { return incrementCounter(); });
        });
    Value finishes = isLast();
    b.when(b.bitAnd(finishes, b.eq(lane, 0)),
           [&] { b.make<LLVM::StoreOp>(b.i64(0), counter); });
    return {finishes, addInOrder(part, b.select(finishes, plan.parts, 0))};
  }

private:
  Value isTagged(Value word) {
    return b.eq(b.shr(b.bitXor(word, plan.tag), runtime::kStreamKCountBits), 0);
  }

  /// The count in the word that `access` gives the first lane. That lane
  /// releases and acquires for the whole warp.
  Value countOnOneLane(function_ref<Value()> access) {
    Value all = b.i32(-1);
    b.make<NVVM::SyncWarpOp>(all);
    Value count = b.choose(
        b.eq(lane, 0), b.getI32Type(),
        [&] {
          Value word = access();
          Value rest = b.zext(b.bitXor(word, plan.tag), b.getI32Type());
          return b.select(isTagged(word), rest, 0);
        },
        [&] { return b.i32(0); });
    b.make<NVVM::SyncWarpOp>(all);
    return b.zext(getWarp().max(b, count), b.getIndexType());
  }

  Value readCounter() {
    return emitAsm(b, "ld.acquire.gpu.global.b64 $0, [$1];", "=l,l,~{memory}",
                   b.getI64Type(), counter);
  }

  /// Returns the word as it was. A word without the tag can only change to one
  /// with it, so this needs no loop. After a loop that only one lane runs,
  /// ptxas would keep the main loop's descriptors out of uniform registers.
  Value incrementCounter() {
    Type word = b.getI64Type();
    auto startFrom = [&](Value guess) {
      return emitAsm(b, "atom.acq_rel.gpu.global.cas.b64 $0, [$1], $2, $3;",
                     "=l,l,l,l,~{memory}", word,
                     {counter, guess, b.add(plan.tag, 1)});
    };
    // An earlier launch leaves zero.
    Value first = startFrom(b.i64(0));
    Value found = b.choose(
        b.bitOr(b.eq(first, 0), isTagged(first)), word, [&] { return first; },
        [&] { return startFrom(first); });
    return b.choose(
        isTagged(found), word,
        [&] {
          return emitAsm(b, "atom.acq_rel.gpu.global.add.u64 $0, [$1], 1;",
                         "=l,l,~{memory}", word, counter);
        },
        [&] { return found; });
  }

  void forEachAccess(Value part, function_ref<void(int64_t, Value)> visit) {
    Value start = b.advance(parts, b.mul(part, warpBytes));
    for (int64_t first = 0; first < getLength(own); first += kPerAccess)
      visit(first,
            b.advance(start, first / kPerAccess * kAccessBytes * kWarpSize));
  }

  void write(Value part) {
    forEachAccess(part, [&](int64_t first, Value address) {
      b.make<LLVM::StoreOp>(b.slice(own, first, kPerAccess), address,
                            kAccessBytes);
    });
  }

  Value add(Value total, Value part) {
    auto type = VectorType::get(kPerAccess, getElementTypeOrSelf(own));
    SmallVector<Value> sums;
    forEachAccess(part, [&](int64_t first, Value address) {
      sums.push_back(b.add(b.slice(total, first, kPerAccess),
                           b.make<LLVM::LoadOp>(type, address, kAccessBytes)));
    });
    return b.concat(sums);
  }

  /// The first two parts commute, so either may start from its registers. A
  /// later one starts from -0, which changes no sum, and reads its own back.
  Value addInOrder(Value part, Value count) {
    Value isKept = b.lt(part, 2);
    Value initial = b.select(isKept, own, b.constant(own.getType(), getZero()));
    return b.loop(b.zext(isKept, b.getIndexType()), count, 1, initial,
                  [&](Value i, ValueRange total) -> SmallVector<Value> {
                    Value isOwn = b.bitAnd(isKept, b.eq(i, part));
                    return {add(total.front(), b.select(isOwn, 0, i))};
                  })[0];
  }

  Term getZero() const {
    return isa<FloatType>(getElementTypeOrSelf(own)) ? Term(-0.0) : Term(0);
  }

  Emitter &b;
  const StreamKPlan &plan;
  Value own, lane;
  /// What one warp writes.
  int64_t warpBytes;
  /// The warp's counter, and this lane's first bytes of its parts.
  Value counter, parts;
};

} // namespace

std::pair<Value, Value> reduceThroughWorkspace(Emitter &b,
                                               const StreamKPlan &plan,
                                               int64_t warps, Value tile,
                                               Value part, Value accumulators) {
  return Reduction(b, plan, warps, tile, accumulators).run(part);
}

} // namespace mlir::qgemm::tile::nvidia
