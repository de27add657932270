// The products that `tcgen05` takes, and the rules of its schedules.

#include "Tcgen05.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

/// Past the end of K, a copy leaves zeros or the rest of a byte. One side's
/// zeros will do, and nothing can clear the other's in shared memory.
static bool endsInZeros(const Product &product) {
  return llvm::any_of(std::array{&product.lhs, &product.rhs}, [](auto *side) {
    auto type = cast<ShapedType>(side->data.getType());
    int64_t bits = type.getElementTypeBitWidth();
    return bits == 8 || (!type.isDynamicDim(kColumn) &&
                         type.getDimSize(kColumn) * bits % 8 == 0);
  });
}

static bool takesBlockScales(const Product &product) {
  return getNativeScaleBlock(product) != 0 && endsInZeros(product) &&
         product.lhs.isScaledData() && product.rhs.isScaledData();
}

static bool takesAsStored(const Schedule &s, const Workload &work) {
  return isReady(s, work, false) && isReady(s, work, true);
}

StringRef nvidia::chooseTcgen05(const Workload &work, const Target &target) {
  if (!getArchitecture(target).hasTcgen05)
    return "";
  if (takesBlockScales(work.product))
    return Tcgen05BlockScaleAttr::getMnemonic();
  Schedule s{.instruction = Tcgen05Attr::getMnemonic().str(),
             .operands = chooseOperands(work, target)};
  s.step = chooseStep(s, work);
  return takesAsStored(s, work) ? Tcgen05Attr::getMnemonic() : StringRef();
}

bool nvidia::promotesFromTensorMemory(const Schedule &s, const Workload &work) {
  const auto &[lhs, rhs] = work.product;
  return s.uses<Tcgen05Attr>() &&
         (!llvm::all_of(lhs.scales, isConstantAlongK) ||
          !llvm::all_of(rhs.scales, isConstantAlongK) ||
          (s.operands == OperandKind::Int8 && !work.product.isInteger()));
}

TensorMemoryPlan nvidia::planTensorMemory(const Schedule &s,
                                          const Workload &work) {
  return {s, work.isGated ? 2 : 1, promotesFromTensorMemory(s, work),
          appliesBlockScales(s) ? getNativeScaleBlock(work.product) : 0};
}

void nvidia::checkTcgen05(Rules &rules, const Schedule &s,
                          const Workload &work) {
  unsigned down = getStripAxis(s), across = 1 - down;
  rules.require(s.tile[down] == kTensorMemoryLanes && s.tile[across] % 16 == 0,
                "tcgen05 needs a tile of 128 rows and a multiple of 16 "
                "columns, or the reverse with swap=yes");
  rules.require(s.warps[down] == kWarpsPerGroup,
                "tcgen05 needs 4 warps along the tile's side of 128");
  rules.require(s.warpSpecialized && s.cluster == 1 && s.blocks == 1 &&
                    s.unroll == 1 && s.gating <= Gating::Together,
                "tcgen05 needs roles=yes, cluster=1, blocks=1, unroll=1, and "
                "gating=none or together");
  rules.require(!s.f16Accumulators && !s.foldScales,
                "tcgen05 needs sums=f32 and fold=no");
  rules.require(!s.swapOperands || work.block <= kWarpRows,
                "with swap=yes, tcgen05's epilogue finds scales for blocks of "
                "at most 16");
  if (appliesBlockScales(s))
    rules.require(takesBlockScales(work.product) &&
                      s.getStep() == kPromotionInterval,
                  "tcgen05.block_scale needs step=128, and NVFP4 or MX formats "
                  "on both sides, with a K that ends on a byte on one");
  else
    rules.require(takesAsStored(s, work),
                  "tcgen05 needs both operands as they are stored, with scales "
                  "that do not change within a step");
  rules.require(planTensorMemory(s, work).stages > 0,
                "the accumulators must fit in tensor memory");
}
