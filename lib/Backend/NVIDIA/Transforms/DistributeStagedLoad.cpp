// Loads a residual through shared memory. The buffers from which TMA stores a
// result are idle for most of the next tile's K loop. So each warp has TMA load
// its strips of the residual there, which takes no registers and no further
// memory, and the epilogue replaces them by the result.
//
//   for k { in one step: wait for the last store, and start the load; mma }
//   wait for the load; ldmatrix; epilogue; stmatrix; start the store

#include "Barriers.h"
#include "Distributor.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/Dominance.h"
#include "qgemm/Dialect/Tile/Transforms/Batches.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

bool nvidia::readsMatrix(LoadOp load) {
  ViewOp view = load.getPosition().view;
  return getShape(load) == getSchedule(load).tile && !load.getBlock() &&
         !load.getOrigin() && !load.getStep() && !view.getScratch() &&
         view.getBits() >= 8 &&
         view.getLayout().digits == Layout::rowMajor().digits &&
         !view.getData().getDefiningOp<IndirectOp>();
}

/// Whether TMA can move all of a view's strips, if its rows are aligned.
static bool suitsTma(ViewOp view, const Schedule &schedule) {
  std::optional<int64_t> columns = getConstantIntValue(view.getColumns());
  return !view->getParentOfType<KernelOp>() && countProblems(view) == 0 &&
         view.getBits() >= 16 && columns &&
         *columns * view.getBits() / 8 % Swizzle::kChunkBytes == 0 &&
         StripBuffer(view, schedule).boxes;
}

/// The last K loop before an epilogue's `op`. With split-K, only the owners of
/// the totals run the epilogue.
static scf::ForOp findLoopBefore(Operation *op) {
  while (op && !isa<scf::ForOp>(op))
    op = op->getPrevNode() ? op->getPrevNode()
                           : dyn_cast<scf::IfOp>(op->getParentOp());
  return cast_if_present<scf::ForOp>(op);
}

StagedLoad StagedLoad::find(Region &role) {
  const Schedule &schedule = getSchedule(role.getParentOp());
  SmallVector<StoreOp> results = llvm::filter_to_vector(
      collect<StoreOp>(role.getParentOp()), [&](StoreOp store) {
        return &getRole(store) == &role &&
               !store.getPosition().view.getScratch();
      });
  if (results.empty() ||
      !isPlanned(results.front()->getParentOfType<KernelOp>(),
                 kResidualBarriers))
    return {};
  StoreOp store = results.front();
  ViewOp result = store.getPosition().view;
  scf::ForOp steps = findLoopBefore(store);
  if (!steps || !Distributor::isStaged(store) || !suitsTma(result, schedule))
    return {};
  for (auto load : store->getBlock()->getOps<LoadOp>()) {
    ViewOp view = load.getPosition().view;
    if (load->isBeforeInBlock(store) && readsMatrix(load) &&
        view.getBits() <= result.getBits() && suitsTma(view, schedule) &&
        llvm::all_of(load->getOperands(), [&](Value operand) {
          return DominanceInfo().properlyDominates(operand, steps);
        }))
      return {load, store};
  }
  return {};
}

/// Whether TMA takes the view, and a view to describe to it. If it does not,
/// that is of the result's memory and is never read. Both are made on the host.
static std::pair<Value, ViewOp> alignOnHost(KernelOp kernel, ViewOp view,
                                            ViewOp result) {
  Emitter b(kernel);
  Value address = b.make<LLVM::PtrToIntOp>(b.getI64Type(), view.getData());
  Value rowBytes =
      b.zext(b.mul(view.getColumns(), view.getBits() / 8), b.getI64Type());
  Value isAligned = b.bitAnd(b.eq(b.bitAnd(b.bitOr(address, view.getStride()),
                                           Swizzle::kChunkBytes - 1),
                                  0),
                             b.le(rowBytes, view.getStride()));
  auto choose = [&](Value own, Value other) -> Value {
    return b.make<LLVM::SelectOp>(isAligned, own, other);
  };
  return {isAligned, b.make<ViewOp>(view.getElementType(),
                                    choose(view.getData(), result.getData()),
                                    choose(view.getStride(), rowBytes),
                                    view.getSizes(), view.getLayout())};
}

namespace {
/// The copy of one box.
struct Copy {
  Value target;
  SmallVector<Value> corner;
};
} // namespace

/// The thread that is elected is always the same, and so issued the stores. A
/// branch that LLVM can see would cost the K loop registers.
static void copyIf(Emitter &b, Value condition, Value map, Value barrier,
                   int64_t bytes, ArrayRef<Copy> copies) {
  SmallVector<Value> operands = {b.zext(condition, b.getI32Type()), map,
                                 toSharedAddress(b, barrier)};
  std::string constraints = "r,l,r,", text;
  llvm::raw_string_ostream(text)
      << "{\n.reg .pred p;\nsetp.eq.u32 p, $0, 0;\n@p bra.uni OVER;\n"
         "elect.sync _|p, -1;\n@!p bra OVER;\n"
         "cp.async.bulk.wait_group.read 0;\n"
         "mbarrier.arrive.expect_tx.shared.b64 _, [$2], "
      << bytes << ";\n";
  for (const Copy &copy : copies) {
    size_t first = operands.size();
    llvm::raw_string_ostream(text)
        << "cp.async.bulk.tensor.2d.shared::cta.global.tile"
           ".mbarrier::complete_tx::bytes [$"
        << first << "], [$1, {$" << first + 1 << ", $" << first + 2
        << "}], [$2];\n";
    operands.push_back(toSharedAddress(b, copy.target));
    llvm::append_range(operands, copy.corner);
    constraints += "r,r,r,";
  }
  emitAsm(b, text + "OVER:\n}", constraints + "~{memory}", nullptr, operands);
}

/// Makes a warp's own mbarrier, where its role starts.
static Value makeBarrier(Emitter &b, Value warp, int64_t warps) {
  Value barrier = b.advance(
      allocateInKernel(b, kSharedMemory, warps * kBarrierBytes, kBarrierBytes),
      b.mul(warp, kBarrierBytes));
  b.when(b.make<NVVM::ElectSyncOp>(b.getI1Type(), Value()), [&] {
    b.make<NVVM::MBarrierInitOp>(barrier, b.i32(1), Value());
    b.make<NVVM::FenceMbarrierInitOp>();
  });
  b.make<NVVM::SyncWarpOp>(b.i32(-1));
  return barrier;
}

void Distributor::loadIntoBuffers(Value warp, ArrayRef<Value> stages) {
  auto [load, store] = staged;
  auto kernel = store->getParentOfType<KernelOp>();
  scf::ForOp steps = findLoopBefore(store);
  StripBuffer strip(load.getPosition().view, schedule);
  SmallVector<Fragment, 0> fragments = getFragments(load);
  auto getSource = [&](const Fragment &fragment) {
    return Fragment{warpCorner, fragment.offset}.within(b, load.getPosition());
  };
  auto [isAligned, view] =
      alignOnHost(kernel, load.getPosition().view, store.getPosition().view);
  Value map = maps.get(kernel, view, {}, strip.getBox(), strip.swizzle.width);

  OpBuilder::InsertPoint epilogue = b.saveInsertionPoint();
  b.setInsertionPointAfterValue(stages.back());
  int64_t warps = schedule.countConsumers() * threads.count / kWarpSize;
  Value barrier = makeBarrier(b, warp, warps);
  Value phase = allocateLocal(b, b.getI32Type());
  b.make<LLVM::StoreOp>(b.i32(0), phase);

  // The warps' loads are spread over half of the loop, so as not to hold up
  // the producer's. By its first eighth, the last tile has been stored.
  b.setInsertionPoint(steps);
  Value begin = steps.getLowerBound(), end = steps.getUpperBound();
  Value usesTma = b.bitAnd(isAligned, b.lt(begin, end));
  Value count = b.ceilDiv(b.max(b.sub(end, begin), 0), schedule.tileK);
  int64_t own = threads.count / kWarpSize;
  Value step = b.div(b.mul(count, b.add(threads.warp, own / 4)), 2 * own);
  Value turn = b.select(usesTma, b.add(begin, b.mul(step, schedule.tileK)), -1);
  SmallVector<Copy> copies;
  for (auto [fragment, stage] : llvm::zip(fragments, stages))
    strip.forEachBox(b, stage, getSource(fragment),
                     [&](Value address, const ViewPosition &corner) {
                       copies.push_back(
                           {address, getTmaCoordinates(b, corner)});
                     });
  int64_t bytes = std::ssize(copies) * strip.boxes->rows * strip.boxes->bytes;
  // The tensor cores are busy meanwhile.
  auto finishes = steps.getOps<MmaFinishOp>();
  b.setInsertionPoint(finishes.empty() ? steps.getBody()->getTerminator()
                                       : *finishes.begin());
  Type i32 = b.getI32Type();
  copyIf(b, b.eq(b.zext(steps.getInductionVar(), i32), b.zext(turn, i32)), map,
         barrier, bytes, copies);

  // With split-K, a warp that turns out not to need its strips waits too.
  b.setInsertionPointAfter(steps);
  b.when(usesTma, [&] {
    Value current = b.make<LLVM::LoadOp>(i32, phase);
    waitForPhaseIn(b, kernel, "try_wait.parity", barrier, current);
    b.make<LLVM::StoreOp>(b.bitXor(current, 1), phase);
  });
  b.restoreInsertionPoint(epilogue);
  b.when(b.eq(usesTma, 0), [&] {
    waitForTmaStores();
    b.make<NVVM::SyncWarpOp>(b.i32(-1));
    for (auto [fragment, stage] : llvm::zip(fragments, stages))
      copyByLanes(getSource(fragment), strip.getPosition(b, stage));
  });
}

Value Distributor::readFromBuffer() {
  ViewPosition buffer = StripBuffer(staged.load.getPosition().view, schedule)
                            .getPosition(b, stagedMemory);
  SmallVector<Value> parts;
  if (!forEachSquare(buffer,
                     [&](const ViewPosition &place, const Layout &square) {
                       parts.push_back(b.make<LdMatrixOp>(place, square));
                     }))
    parts.push_back(
        b.make<ReadOp>(ViewPosition{buffer.view, laneCorner}, first.layout));
  // Another lane's result may take the place of this one's operand.
  b.make<NVVM::SyncWarpOp>(b.i32(-1));
  return b.concat(parts);
}
