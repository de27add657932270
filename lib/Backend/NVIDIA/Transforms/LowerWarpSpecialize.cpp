// Sends the warps of each role down their own branch, and records the size of
// the block on the kernel.
//
//   qtile.warp_specialize warps [8, 2] registers [232, 40] { A }, { B }
//
// becomes
//
//   if (warp < 8) { setmaxnreg.inc 232; A }
//   else { setmaxnreg.dec 40; if (warp < 10) B }
//
// in a block of 12 warps, since `setmaxnreg` works on whole warpgroups. Several
// roles may share the last warpgroup, and then have the same registers.

#include "Passes.h"
#include "Threads.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_LOWERWARPSPECIALIZE
#include "Passes.h.inc"

namespace {

int64_t countWarps(WarpSpecializeOp roles) {
  int64_t warps = llvm::sum_of(roles.getWarps());
  return roles.getRegisters() ? llvm::alignTo(warps, kWarpsPerGroup) : warps;
}

int64_t getInitialRegisters(WarpSpecializeOp roles) {
  return getLaunchRegisters(countWarps(roles) * getSchedule(roles).blocks);
}

int64_t getFirstWarp(WarpSpecializeOp roles, size_t number) {
  return llvm::sum_of(roles.getWarps().take_front(number));
}

/// Whether a role and all that follow it lie in the last warpgroup.
bool isInLastGroup(WarpSpecializeOp roles, size_t number) {
  return getFirstWarp(roles, number) >= countWarps(roles) - kWarpsPerGroup;
}

LogicalResult checkLimits(WarpSpecializeOp roles) {
  // Each role has a named barrier, and barrier 0 is the whole block's.
  constexpr int64_t kMostWarps = 32, kMostRoles = 15;
  if (*llvm::max_element(roles.getWarps()) > kMostWarps ||
      countWarps(roles) > kMostWarps || roles.getRoles().size() > kMostRoles)
    return roles.emitOpError()
           << "needs at most " << kMostWarps << " warps, in at most "
           << kMostRoles << " roles";
  if (!roles.getRegisters())
    return success();

  int64_t total = 0;
  for (auto [i, warps, registers] :
       llvm::enumerate(roles.getWarps(), *roles.getRegisters())) {
    if (warps % kWarpsPerGroup != 0 && i + 1 != roles.getRoles().size() &&
        !(isInLastGroup(roles, i) && registers == roles.getRegisters()->back()))
      return roles.emitOpError()
             << "reallocates registers, so role " << i
             << " needs whole warpgroups, but has " << warps << " warps";
    if (registers < 24 || registers > 256 || registers % 8 != 0)
      return roles.emitOpError()
             << "gives role " << i << " " << registers
             << " registers, but needs a multiple of 8 from 24 to 256";
    if (getFirstWarp(roles, i) % kWarpsPerGroup == 0)
      total += registers * llvm::divideCeilSigned(warps, kWarpsPerGroup);
  }
  int64_t pool =
      getInitialRegisters(roles) * countWarps(roles) / kWarpsPerGroup;
  if (total > pool)
    return roles.emitOpError()
           << "gives its warpgroups " << total
           << " registers a thread in all, but they start with " << pool;
  return success();
}

/// Emits the roles from `number` on, for the warps that no earlier role took.
void emitRoles(Emitter &b, WarpSpecializeOp roles, Value warp, size_t number) {
  auto setRegisters = [&] {
    if (!roles.getRegisters() ||
        getFirstWarp(roles, number) % kWarpsPerGroup != 0)
      return;
    int64_t registers = (*roles.getRegisters())[number];
    b.make<NVVM::SetMaxRegisterOp>(registers,
                                   registers > getInitialRegisters(roles)
                                       ? NVVM::SetMaxRegisterAction::increase
                                       : NVVM::SetMaxRegisterAction::decrease);
  };
  auto moveBody = [&] {
    b.getBlock()->getOperations().splice(
        b.getInsertionPoint(),
        roles.getRoles()[number].front().getOperations());
  };
  int64_t end = getFirstWarp(roles, number + 1);

  // A warpgroup executes one `setmaxnreg` together, even its idle warps.
  bool isLast = number + 1 == roles.getRoles().size(),
       isShared = isLast || isInLastGroup(roles, number);
  if (isShared)
    setRegisters();
  if (isLast)
    return b.when(b.lt(warp, end), moveBody);
  b.when(
      b.lt(warp, end),
      [&] {
        if (!isShared)
          setRegisters();
        moveBody();
      },
      [&] { emitRoles(b, roles, warp, number + 1); });
}

LogicalResult lowerRoles(WarpSpecializeOp roles) {
  if (failed(checkLimits(roles)))
    return failure();
  KernelOp kernel = cast<KernelOp>(roles->getParentOp());
  kernel.setWarps(
      std::max<uint64_t>(kernel.getWarps().value_or(0), countWarps(roles)));
  Emitter b(roles);
  emitRoles(b, roles, getUniformWarp(b), 0);
  roles.erase();
  return success();
}

struct LowerWarpSpecialize
    : impl::LowerWarpSpecializeBase<LowerWarpSpecialize> {
  void runOnOperation() override {
    if (failed(rewriteEach<WarpSpecializeOp>(getOperation(), lowerRoles)))
      return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
