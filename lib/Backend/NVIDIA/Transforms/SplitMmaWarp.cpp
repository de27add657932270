// Moves the `tcgen05` MMAs to a warp of their own, in a copy of the loops. It
// consumes the operands' pipeline and fills the accumulators'. The consumer is
// left with the epilogue, which so overlaps the next tile's MMAs, and with any
// promotion.
//
//   qtile.warp_specialize warps [8, 1, 2] {
//     for tiles { consumer_wait %acc; epilogue; consumer_release %acc }
//   }, {
//     for tiles {
//       producer_acquire %acc
//       for k { consumer_wait %operands; dot; consumer_release %operands }
//       producer_commit %acc
//     }
//   }, { producer }

#include "Passes.h"
#include "Threads.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_SPLITMMAWARP
#include "Passes.h.inc"

namespace {

/// Some ops of a role, with the values and the loops that they need.
class Slice {
public:
  explicit Slice(Region &role) : role(role) {}

  void add(Operation *op) {
    if (!op || !role.findAncestorOpInRegion(*op) || !ops.insert(op).second)
      return;
    add(op->getParentOp());
    auto loop = dyn_cast<scf::ForOp>(op);
    for (Value operand :
         op->getOperands().drop_back(loop ? loop.getNumRegionIterArgs() : 0))
      add(operand.getDefiningOp());
  }

  /// Its loops carry nothing.
  void clone(Emitter &b, Block &block) {
    for (Operation &op : block) {
      if (!ops.contains(&op))
        continue;
      auto loop = dyn_cast<scf::ForOp>(op);
      if (!loop) {
        b.clone(op, mapping);
        continue;
      }
      b.loop(mapping.lookupOrDefault(loop.getLowerBound()),
             mapping.lookupOrDefault(loop.getUpperBound()),
             mapping.lookupOrDefault(loop.getStep()), [&](Value index) {
               mapping.map(loop.getInductionVar(), index);
               clone(b, *loop.getBody());
             });
    }
  }

private:
  Region &role;
  DenseSet<Operation *> ops;
  IRMapping mapping;
};

template <typename Op>
SmallVector<Op> collectIn(Region &role) {
  SmallVector<Op> ops;
  role.walk([&](Op op) { ops.push_back(op); });
  return ops;
}

/// Adds a role of one warp after the first.
WarpSpecializeOp insertRole(WarpSpecializeOp old) {
  Emitter b(old);
  SmallVector<int64_t> warps(old.getWarps());
  warps.insert(warps.begin() + 1, 1);
  auto roles = b.make<WarpSpecializeOp>(b.getDenseI64ArrayAttr(warps), nullptr,
                                        warps.size());
  for (auto [i, role] : llvm::enumerate(old.getRoles()))
    roles.getRoles()[i == 0 ? 0 : i + 1].takeBody(role);
  roles.getRoles()[1].emplaceBlock();
  old.erase();
  return roles;
}

LogicalResult splitMmaWarp(WarpSpecializeOp roles) {
  SmallVector<Tcgen05DotOp> dots =
      collectIn<Tcgen05DotOp>(roles.getRoles().front());
  if (dots.empty())
    return success();
  Block *step = dots.front()->getBlock();
  if (roles.getRegisters() || step->getOps<ConsumerWaitOp>().empty() ||
      step->getOps<ConsumerReleaseOp>().empty())
    return roles.emitOpError("must take its MMAs' operands from a pipeline, "
                             "and must not reallocate registers");
  roles = insertRole(roles);
  Region &consumer = roles.getRoles()[0], &issuer = roles.getRoles()[1];

  // The operands' stage is held around all else in a step.
  ConsumerWaitOp wait = *step->getOps<ConsumerWaitOp>().begin();
  Operation *release =
      llvm::to_vector(step->getOps<ConsumerReleaseOp>()).back();
  SmallVector<Operation *> moved(dots.begin(), dots.end());
  llvm::append_range(moved, collectIn<ProducerCommitOp>(consumer));
  Slice slice(consumer);
  for (Operation *op : moved)
    slice.add(op);
  slice.add(release);
  Emitter b(roles.getLoc(), OpBuilder::atBlockEnd(&issuer.front()));
  slice.clone(b, consumer.front());
  // Nothing waits for the last release, so it must arrive before the last
  // commit does, after which the block may exit.
  collectIn<ConsumerReleaseOp>(issuer).back()->moveAfter(
      collectIn<Tcgen05DotOp>(issuer).back());

  for (Operation *op : moved)
    op->erase();
  eraseDeadOps(roles);
  for (auto acquire : collectIn<ProducerAcquireOp>(consumer))
    acquire.erase();
  // The consumer needs the stages only if it reads scales from them.
  if (wait->use_empty()) {
    wait.erase();
    release->erase();
  }
  if (step->without_terminator().empty())
    step->getParentOp()->erase();
  return success();
}

struct SplitMmaWarp : impl::SplitMmaWarpBase<SplitMmaWarp> {
  void runOnOperation() override {
    if (failed(rewriteEach<WarpSpecializeOp>(getOperation(), splitMmaWarp)))
      return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
