#include "StreamKPlan.h"

#include "../Schedule/Block.h"
#include "Recompute.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/HostCode.h"
#include "qgemm/Runtime/Runtime.h"
#include "qgemm/Support/Intrinsics.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

StreamKWorkspace::StreamKWorkspace(WorkspaceOp workspace)
    : workspace(workspace), b(workspace),
      start(b.roundUp(workspace.getBytes(), QGEMM_WORKSPACE_ALIGNMENT)) {}

/// A query knows sizes, which are indices, but neither addresses nor strides.
/// So this is null for what depends on those.
Value StreamKWorkspace::hoist(Value value) {
  return recomputePure(b, value, hoisted, [&](Value each) {
    Operation *op = each.getDefiningOp();
    return each.getType().isIndex() && op &&
           op->getBlock() == workspace->getBlock() &&
           op->isBeforeInBlock(workspace);
  });
}

Value StreamKWorkspace::assumeAlignment(Value condition) {
  if (auto both = condition.getDefiningOp<arith::AndIOp>()) {
    Value first = assumeAlignment(both.getLhs());
    return b.bitAnd(first, assumeAlignment(both.getRhs()));
  }
  Value known = hoist(condition);
  return known ? known : b.boolean(true);
}

/// Whether an aligned call takes this kernel among its variants. Any other call
/// that does has no workspace for it, and so cuts nothing.
Value StreamKWorkspace::isChosen(KernelOp kernel) {
  Value holds = b.boolean(true);
  for (Operation *op = kernel; isa<scf::IfOp>(op->getParentOp());
       op = op->getParentOp()) {
    auto branch = cast<scf::IfOp>(op->getParentOp());
    Value taken = assumeAlignment(branch.getCondition());
    holds = b.bitAnd(holds, op->getBlock() == branch.thenBlock()
                                ? taken
                                : b.bitXor(taken, 1));
  }
  return holds;
}

StreamKPlan StreamKWorkspace::plan(KernelOp kernel, Value steps,
                                   int64_t tileBytes) {
  const Schedule &schedule = getSchedule(kernel);
  Value tiles = hoist(kernel.getTasks());
  steps = hoist(steps);
  if (!tiles || !steps)
    return {b.index(0), b.index(1), b.index(0), kernel.getTasks(),
            b.i64(0),   workspace,  workspace};
  Value memory = allocateLocal(
      b, LLVM::LLVMArrayType::get(b.getI8Type(), sizeof(QGemmStreamK)),
      alignof(QGemmStreamK));
  Value blocks = b.select(isChosen(kernel), b.index(schedule.streamK), 0);
  callRuntime(b, "qgemmRtPlanStreamK", nullptr, {memory, tiles, steps, blocks});
  auto read = [&](size_t offset) -> Value {
    return b.make<LLVM::LoadOp>(b.getI64Type(), b.advance(memory, offset));
  };
  auto readIndex = [&](size_t offset) {
    return b.sext(read(offset), b.getIndexType());
  };
  StreamKPlan plan{readIndex(offsetof(QGemmStreamK, cutTiles)),
                   readIndex(offsetof(QGemmStreamK, parts)),
                   readIndex(offsetof(QGemmStreamK, tailSteps)),
                   readIndex(offsetof(QGemmStreamK, tasks)),
                   read(offsetof(QGemmStreamK, tag))};

  int64_t warps = getComputeThreads(schedule) / kWarpSize;
  Value middle =
      b.add(start, b.roundUp(b.mul(plan.cutTiles, warps * kCounterBytes),
                             QGEMM_WORKSPACE_ALIGNMENT));
  Value end = b.add(middle, b.mul(b.mul(plan.cutTiles, plan.parts), tileBytes));
  workspace.getBytesMutable().set(
      b.max(workspace.getBytes(), b.select(b.gt(plan.cutTiles, 0), end, 0)));
  Emitter late(kernel);
  plan.counters = late.advance(workspace, start);
  plan.partialTiles = late.advance(workspace, middle);
  return plan;
}
