#include "Threads.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

static Value shuffle(Emitter &b, NVVM::ShflKind kind, Value value,
                     int64_t lane) {
  return b.make<NVVM::ShflOp>(value.getType(), b.i32(-1), value, b.i32(lane),
                              b.i32(kWarpSize - 1), kind, UnitAttr());
}

Value nvidia::getUniformWarp(Emitter &b) {
  Value warp = b.div(b.make<NVVM::ThreadIdXOp>(b.getI32Type()), kWarpSize);
  return b.zext(shuffle(b, NVVM::ShflKind::idx, warp, 0), b.getIndexType());
}

Value nvidia::exchangeWithLane(Emitter &b, Value value, int64_t mask) {
  return shuffle(b, NVVM::ShflKind::bfly, value, mask);
}

Value nvidia::transposeQuads(Emitter &b, Value lane, Value values) {
  Type element = cast<VectorType>(values.getType()).getElementType();
  // In 16 bits each, a pair fills a register.
  Type code = b.getIntegerType(getElementBits(element)), half = b.getI16Type();
  SmallVector<Value> pairs = getElements(
      b, b.reinterpret(b.zext(b.bitcast(values, code), half), b.getI32Type()));
  for (int64_t bit : {1, 2}) {
    Value isLow = b.eq(b.bitAnd(lane, bit), 0);
    for (int64_t low : llvm::seq(std::ssize(pairs))) {
      if (low & bit)
        continue;
      Value &own = pairs[low], &other = pairs[low | bit];
      Value received = exchangeWithLane(b, b.select(isLow, other, own), bit);
      own = b.select(isLow, own, received);
      other = b.select(isLow, received, other);
    }
  }
  return b.bitcast(b.zext(b.reinterpret(fromElements(b, pairs), half), code),
                   element);
}

Region &nvidia::getRole(Operation *op) {
  Region *role = op->getParentRegion();
  while (!isa<WarpSpecializeOp, KernelOp>(role->getParentOp()))
    role = role->getParentRegion();
  return *role;
}

bool nvidia::endsInTmaWarp(Region &role) {
  auto roles = dyn_cast<WarpSpecializeOp>(role.getParentOp());
  return roles && &role == &roles.getRoles().back() &&
         roles.getWarps().back() > 1 && hasTmaWarp(getSchedule(roles));
}

int64_t nvidia::countThreads(Region &role) {
  auto roles = dyn_cast<WarpSpecializeOp>(role.getParentOp());
  if (!roles)
    return getComputeThreads(getSchedule(role.getParentOp()));
  int64_t warps = roles.getWarps()[role.getRegionNumber()];
  if (role.getRegionNumber() == 0)
    warps /= getSchedule(roles).countConsumers();
  return (warps - endsInTmaWarp(role)) * kWarpSize;
}

int64_t nvidia::countBlockThreads(KernelOp kernel) {
  return kernel.getWarps()
             ? static_cast<int64_t>(*kernel.getWarps()) * kWarpSize
             : getComputeThreads(getSchedule(kernel));
}

Threads Threads::around(Operation *op) {
  Region &role = getRole(op);
  int64_t count = countThreads(role), warps = count / kWarpSize;
  int64_t number = role.getRegionNumber(), firstWarp = 0;
  if (auto roles = dyn_cast<WarpSpecializeOp>(role.getParentOp()))
    firstWarp = llvm::sum_of(roles.getWarps().take_front(number));
  // A role that starts at a multiple of its size needs no subtraction.
  int64_t offset = firstWarp % warps;

  Emitter b(op);
  b.setInsertionPointToStart(&role.front());
  Value thread =
      b.zext(b.make<NVVM::ThreadIdXOp>(b.getI32Type()), b.getIndexType());
  thread = b.rem(b.sub(thread, offset * kWarpSize), count);
  return {count, thread, b.rem(b.sub(getUniformWarp(b), offset), warps),
          b.rem(thread, kWarpSize), 1 + number};
}

void Threads::elect(Emitter &b, function_ref<void()> body) const {
  b.when(b.eq(warp, 0), [&] {
    b.when(b.make<NVVM::ElectSyncOp>(b.getI1Type(), Value()), body);
  });
}

void Threads::synchronize(Emitter &b) const {
  b.make<NVVM::BarrierOp>(Type(), b.i32(barrier), b.i32(count),
                          NVVM::BarrierReductionAttr(), Value());
}

void Threads::forEachPiece(Emitter &b, Point shape, Point piece, bool unroll,
                           function_ref<void(Position)> body) const {
  int64_t across = shape[kColumn] / piece[kColumn];
  int64_t total = shape[kRow] / piece[kRow] * across;
  auto visit = [&](Value index, int64_t rowsBefore) {
    body({b.add(b.mul(b.div(index, across), piece[kRow]), rowsBefore),
          b.mul(b.rem(index, across), piece[kColumn])});
  };
  if (!unroll || count % across != 0)
    return b.loop(thread, b.index(total), count,
                  [&](Value index) { visit(index, 0); });
  for (int64_t first = 0; first < total; first += count)
    b.when(first + count <= total ? b.boolean(true)
                                  : b.lt(thread, total - first),
           [&] { visit(thread, first / across * piece[kRow]); });
}

Position nvidia::locateInFragment(Emitter &b, const Layout &fragment,
                                  Value index) {
  Position position = {b.index(0), b.index(0)};
  int64_t faster = 1;
  for (const Digit &digit : llvm::reverse(fragment.digits)) {
    Value value = b.rem(b.div(index, faster), digit.radix);
    position[digit.axis] =
        b.add(b.mul(value, digit.step), position[digit.axis]);
    faster *= digit.radix;
  }
  return position;
}

namespace {
class Warp final : public Subgroup {
  int64_t size() const override { return kWarpSize; }
  Value getLane(Emitter &b) const override {
    return b.make<NVVM::LaneIdOp>(b.getI32Type());
  }
  // ptxas keeps the result of a `redux` in a uniform register.
  Value sum(Emitter &b, Value own) const override {
    return b.make<NVVM::ReduxOp>(own.getType(), own, NVVM::ReduxKind::ADD,
                                 b.i32(-1));
  }
  Value max(Emitter &b, Value own) const override {
    return b.make<NVVM::ReduxOp>(own.getType(), own, NVVM::ReduxKind::MAX,
                                 b.i32(-1));
  }

  Value exclusiveSum(Emitter &b, Value own) const override {
    Value total = own, lane = getLane(b);
    for (int64_t distance = 1; distance < kWarpSize; distance *= 2) {
      Value earlier =
          b.make<NVVM::ShflOp>(own.getType(), b.i32(-1), total, b.i32(distance),
                               b.i32(0), NVVM::ShflKind::up, UnitAttr());
      total = b.add(total, b.select(b.lt(lane, distance), 0, earlier));
    }
    return b.sub(total, own);
  }

  Value getIndexInBlock(Emitter &b) const override { return getUniformWarp(b); }
  void synchronizeBlock(Emitter &b) const override {
    b.make<NVVM::Barrier0Op>();
  }
  std::pair<Value, Value> getIndexAndCount(Emitter &b,
                                           KernelOp kernel) const override {
    Type i32 = b.getI32Type();
    auto widen = [&](Value value) { return b.zext(value, b.getI64Type()); };
    int64_t warps = countBlockThreads(kernel) / kWarpSize;
    return {b.add(b.mul(widen(b.make<NVVM::BlockIdXOp>(i32)), warps),
                  b.div(widen(b.make<NVVM::ThreadIdXOp>(i32)), kWarpSize)),
            b.mul(widen(b.make<NVVM::GridDimXOp>(i32)), warps)};
  }
};
} // namespace

const Subgroup &nvidia::getWarp() {
  static const Warp warp;
  return warp;
}

const Architecture *nvidia::findArchitecture(Operation *op) {
  const Target *target = findTarget(op);
  if (target && target->backend == &getBackend())
    return &getArchitecture(*target);
  if (target)
    emitError(op->getLoc())
        << "this pass needs an NVIDIA GPU, but the target is " << target->name;
  return nullptr;
}
